"""What to run: the config, the methods on offer and the grid. Imports no torch."""
