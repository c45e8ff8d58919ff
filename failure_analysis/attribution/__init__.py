"""Which test a crash or hang ended, and which others it took with it."""
