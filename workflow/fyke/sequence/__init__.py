"""DNA sequences: the alphabet, k-mers, alignment, identity, search and simulated noise."""
