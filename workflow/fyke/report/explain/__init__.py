"""The page of `fyke explain`: the assignments of a model, and its explanations of them."""
