"""Crashes and hangs: what happened, in which function, and which tests it took with it."""
