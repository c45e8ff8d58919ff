"""The agent's work: tasks, their sessions, the leased attempts that carry them out, and their traces."""
