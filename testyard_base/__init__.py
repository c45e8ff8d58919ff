"""Plumbing that every package shares: text, masking, YAML, CSV, git, searching and the sandbox."""
