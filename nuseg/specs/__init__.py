"""What methods declare and what a run consists of, as plain data. Imports no torch."""
