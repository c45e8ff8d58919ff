"""Pools as the application uses them: for batches, for people and in the worker."""
