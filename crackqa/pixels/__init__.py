"""Decoded pixels become the numbers that a model is given."""
