"""Calibrates the probabilities of the embedding model, without changing its best species.

Relative to the best species, each taxon is at one of five *levels*: that species, the rest of its
genus, of its family, of its order, and everything else. A ranker predicts the probability that the
true species is at each level, and the softmax is rescaled within each level to sum to that.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from rapidfuzz.distance import Levenshtein
from rapidfuzz.process import extractOne

from fyke.classifiers.auxiliary import GROUP_RANKS, get_rank_groups
from fyke.classifiers.model import Arrays
from fyke.classifiers.phylo.ranker import MASKED_LOGIT, apply_ranker, softmax
from fyke.classifiers.phylo.species_index import CandidateProbabilities, Floats32, Ids, SpeciesIndex
from fyke.core.arrays import Floats, Indices
from fyke.reference.taxonomy import ROOT

QUERY_RANKER, SAMPLE_RANKER = "alone", "in_sample"  # for single queries, and for rescored ones
LEVEL_COUNT = len(GROUP_RANKS) + 2
MAX_RUNNER_UP_RATIO = 0.99  # of any other candidate's probability to the best species'
UNIT_LENGTH = 60  # the features count differences per this many bases
EPSILON = 1e-12


class LevelFeatures(NamedTuple):
    taxa: Ids  # the taxon that bounds each level, of shape (query_count, LEVEL_COUNT)
    probabilities: Floats  # the uncalibrated sum of each level, of the same shape
    initial_logits: Floats32  # of the same shape
    candidate_levels: Indices  # of shape (query_count, candidate_count)
    features: Floats32  # of shape (query_count, feature_count)


class Calibrator:
    def __init__(self, index: SpeciesIndex, weights: Arrays) -> None:
        self.index, self.weights = index, weights
        taxa = np.arange(len(index.taxonomy), dtype=np.int32)
        # By taxon: itself, its genus, its family, its order and the root.
        self.lineages = np.vstack(
            [taxa, get_rank_groups(index.taxonomy), np.full_like(taxa, ROOT)]
        ).T
        self.barcodes_by_taxon: dict[int, dict[int, str]] = defaultdict(dict)
        for barcode_index, taxon_ids in enumerate(index.dereplicated.taxon_sets):
            for taxon in taxon_ids:
                self.barcodes_by_taxon[taxon][barcode_index] = index.barcodes[barcode_index]

    def calibrate_candidates(
        self,
        sequences: Sequence[str],
        candidates: CandidateProbabilities,
        identities: Floats,
        is_rescored: bool,
    ) -> CandidateProbabilities:
        """Return the rescaled `candidates`, then each higher level's taxon with its remainder."""
        levels = self.compute_features(sequences, candidates, identities, is_rescored)
        ranker = SAMPLE_RANKER if is_rescored else QUERY_RANKER
        totals = softmax(
            levels.initial_logits + apply_ranker(ranker, self.weights, levels.features)
        )
        level_factors = totals / (levels.probabilities + EPSILON**2)
        factors = np.take_along_axis(level_factors, levels.candidate_levels, 1)
        limits = np.where(levels.candidate_levels == 0, 1, MAX_RUNNER_UP_RATIO * totals[:, :1])
        probabilities = np.minimum(candidates.probabilities * factors, limits)
        remainders = (totals - _sum_by_level(probabilities, levels.candidate_levels)).clip(min=0)
        return CandidateProbabilities(
            np.hstack([candidates.taxa, levels.taxa[:, 1:]]),
            np.hstack([probabilities, remainders[:, 1:]]),
        )

    def compute_features(
        self,
        sequences: Sequence[str],
        candidates: CandidateProbabilities,
        identities: Floats,
        is_rescored: bool,
    ) -> LevelFeatures:
        """Describe the softmax of each oriented query, and its distances to the barcodes.

        Parameters
        ----------
        identities
            To the nearest barcode of any taxon, of shape (query_count,).
        is_rescored
            Whether the queries are one sample, whose size is then a feature.
        """
        taxa, probabilities = candidates
        species_probabilities = probabilities * self.index.is_species_taxon[taxa]
        top_two = np.lexsort((taxa, -species_probabilities))[:, :2]
        best_species = np.take_along_axis(taxa, top_two, 1)[:, 0]
        level_taxa = self.lineages[best_species]
        candidate_levels = (self.lineages[taxa] == level_taxa[:, None]).argmax(axis=2)
        level_probabilities = _sum_by_level(probabilities, candidate_levels)
        log_top_two = np.log(np.take_along_axis(species_probabilities, top_two, 1) + EPSILON)
        hits = map(self._find_nearest_barcode, sequences, best_species.tolist(), strict=True)
        distances, taxon_counts = np.array(list(hits)).T
        features = np.column_stack([
            np.log(level_probabilities + 1e-6) / 4,
            np.log(log_top_two[:, 0] - log_top_two[:, -1] + 1e-3) / 2,
            np.log1p(UNIT_LENGTH * (1 - identities)),
            identities == 1,
            taxon_counts > 0,
            distances == 0,
            np.log1p(UNIT_LENGTH * (distances - (1 - identities)).clip(min=0)),
            np.log(taxon_counts.clip(min=1)),
            np.full(len(taxa), np.log(len(taxa)) / 3 * is_rescored),
        ]).astype(np.float32)  # fmt: skip
        is_missing_rank = np.diff(level_taxa, prepend=-1) == 0  # it repeats the taxon below it
        logits = np.where(is_missing_rank, MASKED_LOGIT, 0).astype(np.float32)
        return LevelFeatures(level_taxa, level_probabilities, logits, candidate_levels, features)

    def _find_nearest_barcode(self, sequence: str, taxon: int) -> tuple[float, int]:
        """Return the edits per base to `taxon`'s nearest barcode, and that one's taxon count."""
        barcodes = self.barcodes_by_taxon.get(taxon, {})
        if not (hit := extractOne(sequence, barcodes, scorer=Levenshtein.normalized_distance)):
            return 1, 0
        _, distance, barcode_index = hit
        return distance, len(self.index.dereplicated.taxon_sets[barcode_index])


def _sum_by_level(probabilities: Floats, levels: Indices) -> Floats:
    sums = [(probabilities * (levels == level)).sum(axis=1) for level in range(LEVEL_COUNT)]
    return np.column_stack(sums)
