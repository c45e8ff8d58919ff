"""The `diagnose` profile: checked tools, no shell, and a report whose citations are verified."""
