"""The model of Stalder et al.: an embedding of the tree, a DNA encoder and co-occurrence.

See doi:10.1371/journal.pcbi.1013776. The calibration of its probabilities is Fyke's addition.
"""
