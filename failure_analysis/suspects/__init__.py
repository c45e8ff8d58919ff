"""Rank the commits that may have caused a failure, from git alone and with no model."""
