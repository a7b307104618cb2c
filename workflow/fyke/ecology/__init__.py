"""Analyses of the detections: agreement between methods, ordination, rarefaction and controls."""
