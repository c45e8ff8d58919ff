"""How the yard has done over the last days: its tests, machines, reviews and agents."""
