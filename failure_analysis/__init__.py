"""Turns reports and logs into findings, with no model and no store."""
