"""Measures the agents on recorded cases: how good their answers are, and what they cost."""
