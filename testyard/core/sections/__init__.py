"""The sections of `testyard.yaml`, one to a file."""
