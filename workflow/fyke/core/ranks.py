"""The main taxonomic ranks, and the taxon name of unassigned sequences."""

MAIN_RANKS = ("domain", "kingdom", "phylum", "class", "order", "family", "genus", "species")
UNKNOWN = "unknown"
