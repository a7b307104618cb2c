"""The default model: edit costs to the barcodes, propagated over the tree and rescored by site."""
