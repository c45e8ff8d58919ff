"""Each step takes a lease and returns whether it moved the batch. Any step can safely be done again."""
