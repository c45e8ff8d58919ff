"""News that leaves the store: written with its cause, then delivered at least once."""
