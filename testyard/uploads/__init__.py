"""Results from other CI systems, triaged like those of a batch."""
