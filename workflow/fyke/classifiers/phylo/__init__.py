"""Assigns sequences to species that may have no barcode, from a phylogeny and from communities.

`index_builder` joins the inputs into a `SpeciesIndex`. One of two models, `alignment` or
`embedding`, is trained on it with the simulated queries of `training_data`. `classifier` turns
either model's probabilities into `Predictions`, and `method` is the entry point.
"""
