"""Plumbing that every package shares: text, masking, YAML, CSV, searching and the sandbox."""
