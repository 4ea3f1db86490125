"""Metrics, checkpoint selection and score files."""
