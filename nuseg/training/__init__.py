"""The one training loop, and the model folders that it writes."""
