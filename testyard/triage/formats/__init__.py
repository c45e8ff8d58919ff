"""One reader for each report format. Each yields cases and raises `BrokenReport` at a flaw."""
