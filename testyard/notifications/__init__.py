"""Telling the people who must act."""
