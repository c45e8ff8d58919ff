"""The HTTP API. It authenticates, calls use cases and streams rows, and holds no state."""
