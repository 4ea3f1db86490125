"""What to run: the config, the grid and its jobs. Imports no torch."""
