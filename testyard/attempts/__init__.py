"""Agent tasks, their sessions, attempts and traces."""
