"""Data sets: finding, fetching, pairing and splitting their files."""
