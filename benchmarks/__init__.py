"""Speed and memory, beside peers where there are any. `make bench` runs them."""
