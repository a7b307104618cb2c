"""The method `protopnet`: a network that classifies by similarity to segments of barcodes."""
