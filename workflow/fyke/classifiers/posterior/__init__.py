"""`posterior`: probabilities from alignments, calibrated on the reference itself."""
