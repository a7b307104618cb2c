"""Removal of rare sequences and of PCR and sequencing errors."""
