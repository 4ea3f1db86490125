"""One run of the grid in two stages: training with prediction, then scoring without torch."""
