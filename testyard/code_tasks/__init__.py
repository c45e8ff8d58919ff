"""Code tasks and codemaps."""
