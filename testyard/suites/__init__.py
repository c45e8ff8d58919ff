"""Suites and plans, as users write them."""
