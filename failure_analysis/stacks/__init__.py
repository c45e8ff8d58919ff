"""Stack traces: reading them, and telling whose code they point at."""
