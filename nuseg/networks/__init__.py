"""Segmenters and the networks that help to train them."""
