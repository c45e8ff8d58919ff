"""Logs of any size: reading, searching, and finding the lines that explain a failure."""
