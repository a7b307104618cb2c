"""The result tables of a run: writing, loading, importing and exporting them."""
