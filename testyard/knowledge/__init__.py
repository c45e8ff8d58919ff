"""A project's knowledge, as agents and people ask for it."""
