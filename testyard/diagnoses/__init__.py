"""Diagnosis by the agent: which clusters get a run, what it is told, and what it may ask."""
