"""Masks and annotations, from their files to numbered nuclei."""
