"""The network detectors of Fujisawa and Imai: scores of activations that rise with novelty."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import torch
from torch import Tensor

from fyke.classifiers.neural.network import Network
from fyke.classifiers.neural.settings import NETWORK_DETECTORS
from fyke.core.arrays import Floats, Indices
from fyke.sequence.batches import Batch

MAX_FEATURES = 256  # more are summed modulo this number, which keeps the covariance matrix small
MIN_RELATIVE_VARIANCE = 1e-6  # the cutoff of the pseudo-inverse
SEARCHED_CLASS_COUNT = 3  # the network's most probable classes, for the nearest barcode


@dataclass(frozen=True)
class ClassGaussians:
    """One Gaussian per class on the network's features, with shared covariance (Lee et al. 2018).

    Attributes
    ----------
    whitening
        Maps features to coordinates with unit covariance, of shape (feature_count, rank).
    centres
        The class means in those coordinates, of shape (class_count, rank).
    """

    whitening: Floats
    centres: Floats

    @classmethod
    def fit(cls, network: Network, examples: Batch, labels: Indices) -> Self:
        """Estimate the means and the pooled covariance, from equally many examples per class."""
        features = np.vstack([features for features, _ in _run_network(network, examples)])
        means = np.zeros((labels.max() + 1, features.shape[1]))
        np.add.at(means, labels, features / np.bincount(labels)[labels, None])
        residuals = features - means[labels]
        variances, axes = np.linalg.eigh(residuals.T @ residuals / len(residuals))
        is_kept = variances > MIN_RELATIVE_VARIANCE * variances.max()
        whitening = axes[:, is_kept] / np.sqrt(variances[is_kept])
        return cls(whitening, means @ whitening)

    def compute_min_distances(self, features: Floats) -> Floats:
        """Return the squared Mahalanobis distance of each feature vector to the nearest class."""
        points = features @ self.whitening
        # |x - c|² = |x|² + (|c|² - 2 x·c), of which only the second term depends on the class.
        class_terms = (self._squared_norms - 2 * points @ self.centres.T).min(axis=1)
        return np.asarray((points**2).sum(1) + class_terms).clip(min=0)

    @cached_property
    def _squared_norms(self) -> Floats:
        return np.asarray((self.centres**2).sum(1))


def compute_network_scores(
    network: Network, gaussians: ClassGaussians, queries: Batch
) -> tuple[Indices, dict[str, Floats]]:
    """Return each query's most probable class, and its score by each of `NETWORK_DETECTORS`.

    `softmax` is the negative log odds of that class, and `mahalanobis` is log(1 + squared
    distance). Both transformations are monotonic, and make the classes differ by about a shift.
    """
    batches = []
    for features, logits in _run_network(network, queries):
        labels, log_odds, energies = compute_logit_scores(logits)
        distances = np.log1p(gaussians.compute_min_distances(features))
        batches.append((labels.numpy(), -log_odds.numpy(), energies.numpy(), distances))
    best_labels, *scores = map(np.concatenate, zip(*batches, strict=True))
    return best_labels, dict(zip(NETWORK_DETECTORS, scores, strict=True))


def compute_logit_scores(logits: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Return the most probable class, its log odds and the energy (Liu et al. 2020) of each row.

    The background class, in the last column, counts only among the alternatives in the log odds.
    """
    best_logits, labels = logits[:, :-1].max(1)
    other_logits = logits.scatter(1, labels[:, None], -torch.inf).logsumexp(1)
    return labels, best_logits - other_logits, -logits[:, :-1].logsumexp(1)


def find_top_classes(network: Network, queries: Batch) -> Indices:
    """Return the `SEARCHED_CLASS_COUNT` most probable classes of each query, best first."""
    batches = (logits[:, :-1] for _, logits in _run_network(network, queries))
    top_classes = (batch.topk(min(SEARCHED_CLASS_COUNT, batch.shape[1])) for batch in batches)
    return np.vstack([top.indices.numpy() for top in top_classes])


def _run_network(network: Network, queries: Batch) -> Iterator[tuple[Floats, Tensor]]:
    """Yield the features and the logits of each batch of `queries`, on the CPU."""
    for codes in network.iterate_batches(queries):
        with torch.inference_mode():
            features = network.body(codes)
            logits = network.head(features).cpu()
            if features.shape[1] > MAX_FEATURES:
                padded = torch.nn.functional.pad(features, (0, -features.shape[1] % MAX_FEATURES))
                features = padded.view(len(codes), -1, MAX_FEATURES).sum(1)
        yield features.cpu().numpy().astype(np.float64), logits
