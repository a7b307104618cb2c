"""Applies the embedding model. Rescoring a sample does not import PyTorch."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from fyke.classifiers.model import Arrays
from fyke.classifiers.neural.settings import Device
from fyke.classifiers.phylo.species_index import CandidateProbabilities, SpeciesIndex

if TYPE_CHECKING:
    from fyke.classifiers.phylo.embedding.encoder import SpeciesPredictor


class EmbeddingModel:
    """The `classifier.CandidateModel` of Stalder et al., before calibration."""

    def __init__(self, index: SpeciesIndex, arrays: Arrays, device: Device) -> None:
        self.index, self.arrays, self.device = index, arrays, device
        surveyed_taxa = index.taxa[index.site_counts > 0]
        # By taxon, its row in the co-occurrence matrices. Unsurveyed taxa share the last row.
        self.matrix_rows = np.full(len(index.taxonomy), len(surveyed_taxa))
        self.matrix_rows[surveyed_taxa] = np.arange(len(surveyed_taxa))

    @cached_property
    def predictor(self) -> SpeciesPredictor:
        from fyke.classifiers.neural.device import choose_device
        from fyke.classifiers.phylo.embedding.encoder import SpeciesPredictor

        return SpeciesPredictor(self.index, self.arrays, choose_device(self.device))

    def configure_backend(self) -> AbstractContextManager[None]:
        from fyke.classifiers.neural.device import configure_torch

        return configure_torch(1)  # the classifier runs one batch per thread

    def predict_candidates(
        self, sequences: Sequence[str], edit_costs: NDArray[np.uint16]
    ) -> CandidateProbabilities:
        return self.predictor.predict_candidates(sequences)

    def rescore_sample(
        self, sequences: Sequence[str], candidates: CandidateProbabilities
    ) -> CandidateProbabilities:
        """Add U V^T p to each query's logits, where p is the other queries' mean probabilities."""
        u, v, rows = self.arrays["u"], self.arrays["v"], self.matrix_rows[candidates.taxa]
        query_count = len(rows)
        probabilities = np.zeros((query_count, len(v)), np.float32)
        np.add.at(probabilities, (np.arange(query_count)[:, None], rows), candidates.probabilities)
        projections = probabilities @ v
        contexts = (projections.sum(axis=0) - projections) / (query_count - 1)
        changes = np.take_along_axis(contexts @ u.T, rows, 1).astype(np.float64)
        scores = candidates.probabilities * np.exp(changes - changes.max(axis=1, keepdims=True))
        return CandidateProbabilities(candidates.taxa, scores / scores.sum(axis=1, keepdims=True))
