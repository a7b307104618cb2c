"""Novelty detection: whether a sequence belongs to a species that the reference lacks."""
