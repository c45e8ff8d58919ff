"""Crashes and hangs: what happened, and in which function."""
