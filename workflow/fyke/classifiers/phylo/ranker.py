"""A ranker: a small network that adds a learned correction to fixed initial logits.

It is a multilayer perceptron with a linear skip connection. `apply_ranker` takes PyTorch tensors
in training and NumPy arrays in prediction, so prediction does not need PyTorch.
"""

from collections.abc import Mapping
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fyke.classifiers.model import Arrays

MASKED_LOGIT = -1e4  # for padding
LAYER_COUNT = 3


def initialise_ranker(
    name: str, feature_count: int, hidden_size: int, output_count: int, seed: int
) -> Arrays:
    """Return initial weights, under keys that start with `name`.

    The hidden layers are drawn as in He et al. (2015). The output layer and the skip connection
    are zero, so that a model with little training data stays near the initial logits.
    """
    rng = np.random.default_rng(seed)
    weights: Arrays = {f"{name}_direct": np.zeros((feature_count, output_count), np.float32)}
    layer_sizes = (feature_count, hidden_size, hidden_size // 2, output_count)
    for layer, shape in enumerate(pairwise(layer_sizes)):
        scale = (2 / shape[0]) ** 0.5 if layer < LAYER_COUNT - 1 else 0.0
        weights[f"{name}_weight{layer}"] = scale * rng.standard_normal(shape, np.float32)
        weights[f"{name}_bias{layer}"] = np.zeros(shape[1], np.float32)
    return weights


def apply_ranker(name: str, weights: Mapping[str, Any], features: Any) -> Any:
    """Map `features` of shape (..., feature_count) to corrections of shape (..., output_count).

    `features` and `weights` are either both NumPy arrays or both PyTorch tensors.
    """
    inputs = values = features.reshape(-1, features.shape[-1])
    for layer in range(LAYER_COUNT):
        values = values @ weights[f"{name}_weight{layer}"] + weights[f"{name}_bias{layer}"]
        if layer < LAYER_COUNT - 1:
            values = values.clip(min=0) if isinstance(values, np.ndarray) else values.relu_()
    return (values + inputs @ weights[f"{name}_direct"]).reshape(*features.shape[:-1], -1)


def softmax(logits: NDArray[Any]) -> NDArray[np.float64]:
    """Normalise over the last axis, in double precision whatever the type of `logits`."""
    exponentials = np.exp(logits - logits.max(axis=-1, keepdims=True), dtype=np.float64)
    return np.asarray(exponentials / exponentials.sum(axis=-1, keepdims=True))
