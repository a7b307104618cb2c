"""Removes tag jumps, contaminants and PCR artefacts from the read counts, and clusters MOTUs."""
