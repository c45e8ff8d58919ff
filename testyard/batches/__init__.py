"""Batches: one shard of one matrix cell of a suite, from submission to cleaning."""
