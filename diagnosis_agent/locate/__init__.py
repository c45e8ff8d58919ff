"""Rank the regions of a source tree for a question, with no model and no index."""
