"""A small key-value store."""
