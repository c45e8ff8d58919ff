"""Ways to reach a machine, and the one script that runs there."""
