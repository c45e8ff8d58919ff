"""A workspace's Markdown files, and the choice of those that a question needs."""
