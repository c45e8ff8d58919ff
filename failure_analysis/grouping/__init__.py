"""Group failures by cause. Nothing here knows the store."""
