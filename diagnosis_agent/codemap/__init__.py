"""The `codemap` profile: explore a repository, and answer a question with checked places in its code."""
