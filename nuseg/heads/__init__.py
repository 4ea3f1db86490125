"""What a network's output means: its targets, its loss, and the nuclei in it."""
