"""What would go wrong with a data set, found before training."""
