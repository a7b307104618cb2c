"""Taxonomic assignment: from a classifier's probabilities to reported names."""
