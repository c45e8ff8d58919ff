"""Mirrors of the repositories under test, and checkouts of their commits."""
