"""What a user needs to check an input by eye: doubts, close-ups, a density map and their page."""
