"""Test reports: a reader for each format, which yields cases and raises `BrokenReport` at a flaw."""
