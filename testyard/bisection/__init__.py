"""Finding the commit that broke a cluster's tests."""
