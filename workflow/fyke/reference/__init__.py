"""Reference barcodes and their taxonomy."""
