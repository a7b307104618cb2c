"""`ecotag`: the lowest common ancestor of the nearest references, as in OBITools 1.2."""
