"""Batches as records: submitting, cancelling and looking at them. `pipeline` moves them."""
