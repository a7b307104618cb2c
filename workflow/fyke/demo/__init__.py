"""A small simulated survey with a known ground truth."""
