"""The tabs of the Insights page."""
