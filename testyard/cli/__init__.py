"""The `testyard` command. Its modules import the product inside commands, to keep `--help` quick."""
