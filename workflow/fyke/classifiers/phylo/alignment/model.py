"""Probabilities over the species of the tree, from a query's edit costs to the barcodes."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fyke.classifiers.model import Arrays
from fyke.classifiers.phylo.alignment import features as columns
from fyke.classifiers.phylo.alignment.community import CommunityModel
from fyke.classifiers.phylo.alignment.features import PrunedTreeArrays, compute_candidate_features
from fyke.classifiers.phylo.ranker import MASKED_LOGIT, apply_ranker, softmax
from fyke.classifiers.phylo.species_index import CandidateProbabilities, Floats32, Ids, SpeciesIndex
from fyke.classifiers.phylo.training_data import NO_EXCLUSION
from fyke.reference.taxonomy import ROOT
from fyke.sequence.distance import get_lengths

# The initial logits, which the rankers correct, are linear in the distance. The higher taxa are
# the nearest barcode's genus, family and order, for a species that is no candidate, and the root.
BARCODED_SLOPE, UNBARCODED_INTERCEPT, UNBARCODED_SLOPE = -3.5, -3.0, -0.5
HIGHER_INTERCEPTS, HIGHER_SLOPES = (-5.0, -8.0, -11.0, -14.0), (-0.5, -0.2, 0.0, 0.2)
SPECIES_RANKER, HIGHER_RANKER = "species", "higher"


class PlacementFeatures(NamedTuple):
    """The candidates of some queries: `species_count` species, then the four higher taxa.

    Attributes
    ----------
    taxa, initial_logits
        Of shape (query_count, species_count + 4).
    features
        Of shape (query_count, 1 + species_count, FEATURE_COUNT). Column 0 describes the leaf with
        the nearest barcode, and is the input for the higher taxa.
    """

    taxa: Ids
    initial_logits: Floats32
    features: NDArray[np.floating]

    def predict_proba(self, weights: Arrays) -> CandidateProbabilities:
        corrections = compute_corrections(weights, self.features.astype(np.float32, copy=False))
        logits = self.initial_logits + np.hstack(corrections)
        return CandidateProbabilities(self.taxa, softmax(logits))


def compute_corrections(weights: Mapping[str, Any], features: Any) -> tuple[Any, Any]:
    """Return the logit corrections of the species and of the higher taxa, as arrays or tensors."""
    return (
        apply_ranker(SPECIES_RANKER, weights, features[:, 1:])[..., 0],
        apply_ranker(HIGHER_RANKER, weights, features[:, 0]),
    )


class AlignmentModel:
    """The default `classifier.CandidateModel`. It runs in NumPy and numba, on the CPU."""

    def __init__(self, index: SpeciesIndex, weights: Arrays) -> None:
        self.index, self.weights = index, weights

    @cached_property
    def pruned_tree(self) -> PrunedTreeArrays:
        return PrunedTreeArrays.from_index(self.index)

    @cached_property
    def community_model(self) -> CommunityModel:
        return CommunityModel(self.index)

    def configure_backend(self) -> AbstractContextManager[None]:
        return nullcontext()

    def predict_candidates(
        self, sequences: Sequence[str], edit_costs: NDArray[np.uint16]
    ) -> CandidateProbabilities:
        exclusions = np.tile(np.array(NO_EXCLUSION, np.int32), (len(sequences), 1))
        return self.compute_features(sequences, edit_costs, exclusions).predict_proba(self.weights)

    def rescore_sample(
        self, sequences: Sequence[str], candidates: CandidateProbabilities
    ) -> CandidateProbabilities:
        return self.community_model.rescore_sample(sequences, candidates, self.weights)

    def compute_features(
        self, sequences: Sequence[str], edit_costs: NDArray[np.uint16], exclusions: Ids
    ) -> PlacementFeatures:
        """Select the candidates, with the arguments of `compute_candidate_features`."""
        leaves, features = compute_candidate_features(
            self.pruned_tree, edit_costs, get_lengths(sequences), exclusions
        )
        best_leaves, species_leaves, species_features = leaves[:, 0], leaves[:, 1:], features[:, 1:]
        best_distances = columns.DISTANCE_DIVISOR * features[:, :1, columns.BEST_DISTANCE]
        distances = columns.DISTANCE_DIVISOR * species_features[..., columns.OWN_DISTANCE]
        log_support = columns.LOG_DIVISOR * species_features[..., columns.LOG_SUPPORT]
        species_logits = np.where(
            species_features[..., columns.IS_BARCODED],
            BARCODED_SLOPE * distances + species_features[..., columns.LOG_NEAREST_RECORD_FRACTION],
            UNBARCODED_INTERCEPT + log_support + UNBARCODED_SLOPE * best_distances,
        )
        groups = self.index.groups[:, best_leaves].T
        # A missing rank repeats the taxon below it, which must not be a candidate twice.
        is_new_group = np.column_stack(
            [~self.index.is_species_taxon[groups[:, 0]], groups[:, 1:] != groups[:, :-1]]
        )
        roots = np.full_like(best_leaves, ROOT)
        taxa = np.column_stack([self.index.taxa[species_leaves], groups, roots])
        is_valid = np.column_stack(
            [species_leaves >= 0, is_new_group & (groups != ROOT), np.ones(len(leaves), bool)]
        )
        logits = np.hstack([species_logits, HIGHER_INTERCEPTS + HIGHER_SLOPES * best_distances])
        logits = np.where(is_valid, logits, MASKED_LOGIT).astype(np.float32)
        return PlacementFeatures(np.where(is_valid, taxa, ROOT), logits, features)
