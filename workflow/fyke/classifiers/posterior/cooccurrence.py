"""Rescores a species by whether its known barcodes occur in the same samples as the query.

The weights are fitted to the run itself. If two barcodes of one species co-occur more often than
barcodes of related species do, a new haplotype is expected to do the same. In this module, a
barcode is a query that equals a barcode of exactly one species.
"""

import numpy as np

from fyke.classifiers.model import SampleOccurrences
from fyke.classifiers.posterior.reference import PosteriorReference
from fyke.classifiers.posterior.regression import Alternatives, TrainingSet, fit_weights
from fyke.classifiers.predictions import Columns, Predictions, select_rows, update_best_species
from fyke.core.arrays import Floats, Indices, compute_offsets, expand_ranges, pack_keys, unpack_keys
from fyke.reference.taxonomy import ROOT

MIN_LOG_LIKELIHOOD_GAIN = 12  # twice the number of features, which noise does not reach
RELATIVE_COUNT = 4  # species on each side of one, in the taxonomy's preorder
BINS_PER_LOG_UNIT = 3  # barcode counts are comparable if their logarithms fall into one bin
L2_PENALTY = 1.0
NO_SPECIES = -1


def rescore_by_cooccurrence(
    reference: PosteriorReference, predictions: Predictions, occurrences: SampleOccurrences
) -> Predictions:
    """Rescore the queries that occur in a sample and equal no barcode, and mark them `in_company`.

    Each species' probability is multiplied by a fitted likelihood ratio. Nothing is rescored if the
    run shows no co-occurrence of haplotypes.
    """
    rows, statistics = predictions.taxon_probabilities, predictions.query_statistics
    reported_columns = (*predictions.reported_columns, "in_company")
    cooccurrence = _Cooccurrence(reference, statistics, occurrences)
    weights = cooccurrence.fit_weights()
    if weights is None:
        return Predictions(rows, statistics, reported_columns=reported_columns)

    queries, nodes, probabilities = rows["query"], rows["node"], rows["probability"]
    is_rescored = cooccurrence.is_observed & (statistics["edits"] > 0)
    has_ratio = is_rescored[queries] & (reference.exclusive_barcode_counts[nodes] > 0)
    ratios = np.ones(len(queries))
    features = cooccurrence.compute_features(queries[has_ratio], nodes[has_ratio])
    ratios[has_ratio] = np.exp(weights @ features)
    # The probability on the root has the ratio 1, and is part of the normaliser.
    normalisers = 1 + np.bincount(queries, probabilities * (ratios - 1), len(predictions))
    rows = rows | {"probability": probabilities * ratios / normalisers[queries]}

    is_species = reference.ancestors["species"][nodes] != ROOT
    species_totals = np.bincount(queries, rows["probability"] * is_species, len(predictions))
    novel = np.where(is_rescored, species_totals < 1 / 2, statistics["novel"])
    statistics = update_best_species(
        statistics | {"in_company": is_rescored, "novel": novel},
        select_rows(rows, is_rescored[queries]),
        reference.taxonomy,
    )
    return Predictions(rows, statistics, reported_columns=reported_columns)


class _Cooccurrence:
    """The samples of each query, and the number of barcodes of each species in each sample."""

    def __init__(
        self, reference: PosteriorReference, statistics: Columns, occurrences: SampleOccurrences
    ) -> None:
        self._reference_counts = reference.exclusive_barcode_counts
        self._species = np.where(statistics["sole_match"], statistics["best_species"], NO_SPECIES)
        pairs = pack_keys(occurrences.query_indices, occurrences.sample_indices)
        queries, self._samples = unpack_keys(np.sort(pairs))
        sample_counts = np.bincount(queries, minlength=len(self._species))
        self._sample_offsets, self.is_observed = compute_offsets(sample_counts), sample_counts > 0
        is_barcode = self._species[queries] != NO_SPECIES
        self._species_sample_keys, self._barcode_counts = np.unique(
            pack_keys(self._species[queries], self._samples)[is_barcode], return_counts=True
        )

    def compute_features(self, queries: Indices, species: Indices) -> Floats:
        """Describe pairs of a query and a species, as an array of shape (6, pair_count).

        The features count the samples in which the query occurs together with another barcode of
        the species, those in which it occurs without one, and those that have only the barcode.
        """
        offsets = self._sample_offsets
        pairs, rows = expand_ranges(offsets[queries], offsets[queries + 1])
        is_own_species = (self._species[queries] == species)[pairs]
        keys, known_keys = pack_keys(species[pairs], self._samples[rows]), self._species_sample_keys
        key_indices = np.searchsorted(known_keys, keys).clip(max=len(known_keys) - 1)
        barcode_counts = self._barcode_counts[key_indices] * (known_keys[key_indices] == keys)
        has_other = barcode_counts > is_own_species
        together, alone, as_only_barcode = (
            np.bincount(pairs, mask, len(queries))
            for mask in (has_other, ~has_other, is_own_species & (barcode_counts == 1))
        )
        occupancy = np.bincount(unpack_keys(known_keys)[0], minlength=len(self._reference_counts))
        elsewhere = occupancy[species] - together - as_only_barcode
        # Occurring alone is stronger evidence if the species has many barcodes that could co-occur.
        log_barcode_counts = np.log(self._count_other_barcodes(queries, species))
        return np.array(
            [
                np.ones(len(queries)),
                *np.log1p([together, alone, elsewhere]),
                together + elsewhere == 0,
                log_barcode_counts * alone / (together + alone),
            ]
        )

    def fit_weights(self) -> Floats | None:
        """Fit the log likelihood ratio of a barcode's own species against related species.

        This is logistic regression with balanced classes. The result is None if its gain in
        log-likelihood over chance is below `MIN_LOG_LIKELIHOOD_GAIN`.
        """
        barcodes = np.flatnonzero(self.is_observed & (self._species != NO_SPECIES))
        barcodes = barcodes[self._count_other_barcodes(barcodes, self._species[barcodes]) > 0]
        negatives, relatives = self._find_relatives(barcodes)
        positives, negative_counts = np.unique(negatives, return_counts=True)
        if not len(positives):
            return None
        queries = np.append(positives, negatives)
        features = self.compute_features(queries, np.append(self._species[positives], relatives))
        is_positive = np.arange(len(queries)) < len(positives)
        sample_weights = np.append(
            np.ones(len(positives)), np.repeat(1 / negative_counts, negative_counts)
        )
        alternatives = Alternatives(0, np.arange(len(queries)), features)
        training_set = TrainingSet([alternatives], [is_positive], sample_weights)
        [weights] = fit_weights([training_set], np.zeros((1, len(features))), L2_PENALTY)
        losses = np.logaddexp(0, np.where(is_positive, -1, 1) * (weights @ features))
        gain = sample_weights @ (np.log(2) - losses)
        return np.asarray(weights) if gain >= MIN_LOG_LIKELIHOOD_GAIN else None

    def _count_other_barcodes(self, queries: Indices, species: Indices) -> Indices:
        """Count each species' barcodes in the reference, without the query itself."""
        return np.asarray(self._reference_counts[species] - (self._species[queries] == species))

    def _find_relatives(self, barcodes: Indices) -> tuple[Indices, Indices]:
        """Pair each barcode with related species that have about as many other barcodes as its own.

        Unequal counts would reveal the label to the regression.
        """

        def make_keys(barcode_counts: Indices, species: Indices) -> Indices:
            bins = np.rint(BINS_PER_LOG_UNIT * np.log(barcode_counts)).astype(np.int64)
            return pack_keys(bins, species)

        all_species, own_species = np.flatnonzero(self._reference_counts), self._species[barcodes]
        sorted_keys = np.sort(make_keys(self._reference_counts[all_species], all_species))
        own_keys = make_keys(self._count_other_barcodes(barcodes, own_species), own_species)
        centres = np.searchsorted(sorted_keys, own_keys)
        rows, key_indices = expand_ranges(
            (centres - RELATIVE_COUNT).clip(min=0),
            (centres + RELATIVE_COUNT).clip(max=len(sorted_keys)),
        )
        bins, relatives = unpack_keys(sorted_keys[key_indices])
        is_comparable = (bins == unpack_keys(own_keys[rows])[0]) & (relatives != own_species[rows])
        return barcodes[rows[is_comparable]], relatives[is_comparable]
