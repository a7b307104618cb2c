"""Fits the weights of `posterior` to a reference, and scores each query's hypotheses with them."""

from collections.abc import Sequence
from functools import cached_property, partial
from itertools import batched

import numpy as np

from fyke.classifiers.model import Classifier, ModelState, SampleOccurrences, TrainingContext
from fyke.classifiers.posterior.cooccurrence import rescore_by_cooccurrence
from fyke.classifiers.posterior.hypotheses import (
    WEIGHTED_RANKS,
    Exclusions,
    Hypotheses,
    build_hypotheses,
)
from fyke.classifiers.posterior.neighbours import COMPRESSED_EDITS, EDITS, NeighbourSearch
from fyke.classifiers.posterior.prior import PRIOR
from fyke.classifiers.posterior.reference import PosteriorReference
from fyke.classifiers.posterior.regression import compute_probabilities, fit_weights
from fyke.classifiers.posterior.settings import PosteriorSettings
from fyke.classifiers.posterior.training_set import build_training_sets
from fyke.classifiers.predictions import (
    Predictions,
    find_best_rows,
    list_candidates,
    predict_on_both_strands,
    select_rows,
)
from fyke.core.arrays import Floats, Indices, is_run_start
from fyke.reference.barcodes import Reference
from fyke.reference.taxonomy import ROOT
from fyke.sequence.distance import get_lengths
from fyke.sequence.identity import compute_barcode_identities, strip_padding

L2_PENALTY = 4.0  # the precision of each weight's prior
WEIGHT_DECIMALS = 6  # so that the model does not depend on the rounding of a machine's BLAS
QUERY_BATCH_SIZE = 2048
MIN_STORED_PROBABILITY = 1e-4
REPORTED_COLUMNS = ("edits", "sole_match", "reversed")


def fit(reference: Reference, settings: PosteriorSettings, context: TrainingContext) -> ModelState:
    barcodes = PosteriorReference.from_reference(reference)
    training_sets = build_training_sets(barcodes, settings, context.seed, context.threads)
    weights = fit_weights(training_sets, np.array(list(PRIOR.values())).T, L2_PENALTY)
    arrays = barcodes.to_arrays() | {"weights": weights.round(WEIGHT_DECIMALS)}
    details = {"kinds": WEIGHTED_RANKS, "features": list(PRIOR)}
    return ModelState(reference.taxonomy, arrays, details)


def load(state: ModelState, settings: PosteriorSettings) -> Classifier:
    reference = PosteriorReference.from_arrays(state.arrays, state.taxonomy)
    return PosteriorClassifier(reference, state.arrays["weights"])


class PosteriorClassifier:
    def __init__(self, reference: PosteriorReference, weights: Floats) -> None:
        self._reference, self._weights = reference, weights

    @cached_property
    def _search(self) -> NeighbourSearch:  # not built for rescoring, which needs no index
        return NeighbourSearch(self._reference)

    def get_barcodes(self) -> Sequence[str]:
        return self._reference.sequences

    def predict_proba(self, sequences: Sequence[str], threads: int) -> Predictions:
        parts, predict = [], partial(self._predict_forward, threads=threads)
        for batch in batched(strip_padding(sequences), QUERY_BATCH_SIZE, strict=False):
            predictions, orientation = predict_on_both_strands(batch, predict)
            predictions.query_statistics["reversed"] = orientation.is_reversed
            parts.append(predictions)
        return Predictions.concatenate(parts)

    def rescore_by_sample(
        self, predictions: Predictions, occurrences: SampleOccurrences
    ) -> tuple[Predictions, Indices]:
        rescored = rescore_by_cooccurrence(self._reference, predictions, occurrences)
        return rescored, occurrences.query_indices

    def _predict_forward(self, sequences: list[str], threads: int) -> Predictions:
        reference, query_count = self._reference, len(sequences)
        neighbours = self._search.find_neighbours(sequences, threads)
        exclusions = Exclusions.make_empty(query_count)
        ranks = build_hypotheses(reference, neighbours, get_lengths(sequences), exclusions)
        species, queries = ranks[0], ranks[0].query_indices
        probabilities, *higher_probabilities = compute_probabilities(
            [rank.alternatives for rank in ranks], self._weights, query_count
        )
        rows = {
            "query": np.concatenate([rank.query_indices for rank in ranks]),
            "node": np.concatenate([rank.nodes for rank in ranks]),
            "probability": np.concatenate(
                [self._equalise_ties(species, probabilities), *higher_probabilities]
            ),
        }

        neighbour_edits = neighbours.differences[EDITS]
        nearest = find_best_rows(neighbours.query_indices, neighbour_edits)
        edits = neighbour_edits[nearest]
        nearest_barcodes = reference.barcode_indices[neighbours.entry_indices[nearest]]
        identities = compute_barcode_identities(
            np.array(sequences, object),
            np.array([reference.sequences[index] for index in nearest_barcodes.tolist()], object),
        )

        # A query without a species hypothesis gets its nearest species, with the probability 0.
        nodes = reference.ancestors["species"][reference.taxon_ids[neighbours.entry_indices]]
        best_species = nodes[
            find_best_rows(neighbours.query_indices, nodes == ROOT, neighbour_edits)
        ]
        best_rows, best_probability = _choose_species(species, probabilities), np.zeros(query_count)
        best_species[queries[best_rows]] = species.nodes[best_rows]
        best_probability[queries[best_rows]] = probabilities[best_rows]

        is_exact = species.differences[EDITS] == 0
        best_is_exact = np.bincount(queries[best_rows], is_exact[best_rows], query_count) > 0
        statistics = {
            "best_species": best_species,
            "best_probability": best_probability,
            "identity": identities,
            "candidates": list_candidates(
                reference.taxonomy, query_count, queries, species.nodes, probabilities, is_exact
            ),
            "novel": (np.bincount(queries, probabilities, query_count) < 1 / 2) & (edits > 0),
            "sole_match": best_is_exact & (np.bincount(queries, is_exact, query_count) == 1),
            "edits": edits,
        }
        rows = select_rows(rows, rows["probability"] >= MIN_STORED_PROBABILITY)
        return Predictions(rows, statistics, reported_columns=REPORTED_COLUMNS)

    def _equalise_ties(self, species: Hypotheses, probabilities: Floats) -> Floats:
        """Average the probabilities of confamilial species with equal differences from a query.

        So record counts cannot decide between species that the sequence does not separate. A
        species that outranks every exact match is averaged with those. An exact match from another
        family keeps its own probability, since its record may be mislabelled.
        """
        queries, is_exact = species.query_indices, species.differences[EDITS] == 0
        best_exact = np.full(queries.max(initial=0) + 1, np.nan)
        np.fmax.at(best_exact, queries[is_exact], probabilities[is_exact])
        counts_as_exact = is_exact | (probabilities >= best_exact[queries])
        families = self._reference.ancestors["family"][species.nodes]
        keys = np.vstack([queries, families, species.differences * ~counts_as_exact])
        order, groups = np.lexsort(keys), np.empty(len(queries), np.int64)
        groups[order] = np.cumsum(is_run_start(*keys[:, order])) - 1
        return np.asarray((np.bincount(groups, probabilities) / np.bincount(groups))[groups])


def _choose_species(species: Hypotheses, probabilities: Floats) -> Indices:
    """Return the row of each query's species with a probability over 1/2, or else of its nearest.

    Low probabilities mostly measure the chance of an unreferenced species, and rank the species of
    a noisy query worse than its differences do.
    """
    edits, compressed_edits = species.differences[[EDITS, COMPRESSED_EDITS]]
    distances = edits + compressed_edits / 2 + species.unmatched_kmer_edits
    distances[probabilities > 1 / 2] = -1
    return find_best_rows(species.query_indices, distances, -probabilities)
