"""`ecotag` (Boyer et al. 2016). Fitting only dereplicates the reference.

A query's nearest barcodes are widened by every barcode that is as close to one of them as the query
is. The answer is the lowest common ancestor of that set.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cache
from itertools import chain, pairwise
from typing import NamedTuple

import numpy as np

from fyke.classifiers.ecotag.settings import EcotagSettings
from fyke.classifiers.model import Arrays, Classifier, ModelState, TrainingContext
from fyke.classifiers.predictions import Predictions, list_candidates
from fyke.core.arrays import compute_offsets, expand_ranges
from fyke.core.ranks import UNKNOWN
from fyke.reference.barcodes import Reference
from fyke.reference.dereplication import DereplicatedReference
from fyke.reference.taxonomy import ROOT
from fyke.sequence.distance import Texts
from fyke.sequence.neighbour_index import Hits, NeighbourIndex
from fyke.sequence.orientation import RELATED_IDENTITY, orient_sequences

MAX_EXACT_BARCODES = 20_000  # in a larger reference, any query may get a shortlist
MIN_EXACT_IDENTITY = 0.7  # so far below every identity floor that an exact search is wasted
MAX_CANDIDATE_BARCODES = 50  # of a larger widened set, only the nearest barcodes are candidates


def fit(reference: Reference, settings: EcotagSettings, context: TrainingContext) -> ModelState:
    """Store the barcodes in the preorder of their records' common ancestors."""
    find_ancestor = cache(reference.taxonomy.find_common_ancestor)
    barcodes = DereplicatedReference.from_records(
        reference.sequences, reference.taxa, reference.taxonomy, sort_key=find_ancestor
    )
    record_barcodes = barcodes.find_barcodes(reference.sequences)
    first_records = np.unique(record_barcodes, return_index=True)[1]
    first_ids = [reference.ids[record].replace("\0", "") for record in first_records.tolist()]
    arrays: Arrays = {
        "sequences": np.frombuffer("\0".join(barcodes.sequences).encode(), np.uint8),
        "nodes": np.array([find_ancestor(taxa) for taxa in barcodes.taxon_sets], np.int32),
        "first_ids": np.frombuffer("\0".join(first_ids).encode(), np.uint8),
        "first_places": first_records.astype(np.int32),
        "bounds": compute_offsets(barcodes.record_counts)[barcodes.entry_offsets],
        "record_taxa": np.repeat(barcodes.taxon_ids, barcodes.record_counts).astype(np.int32),
    }
    return ModelState(reference.taxonomy, arrays)


def load(state: ModelState, settings: EcotagSettings) -> Classifier:
    return EcotagClassifier(state, settings)


class Match(NamedTuple):
    """The hits of one query, which determine its answer. Many queries have equal hits."""

    barcodes: tuple[int, ...]
    identity: float
    is_exact: bool
    is_reversed: bool = False


class EcotagClassifier:
    def __init__(self, state: ModelState, settings: EcotagSettings) -> None:
        arrays, self._taxonomy = state.arrays, state.taxonomy
        sequences, self._first_ids = (
            arrays[name].tobytes().decode().split("\0") for name in ("sequences", "first_ids")
        )
        # For each barcode, the common ancestor of its records and the index of its first record.
        self._ancestors, self._first_records = arrays["nodes"], arrays["first_places"]
        self._record_offsets = arrays["bounds"]
        node_species = state.taxonomy.get_ancestors_at_rank("species")
        self._record_species = node_species[arrays["record_taxa"]]
        self._both_strands = settings.both_strands
        min_exact_identity = np.inf if len(sequences) > MAX_EXACT_BARCODES else MIN_EXACT_IDENTITY
        self._index = NeighbourIndex(sequences, 0 if settings.exhaustive else min_exact_identity)

    def get_barcodes(self) -> Sequence[str]:
        return list(self._index.references)

    def predict_proba(self, sequences: Sequence[str], threads: int) -> Predictions:
        match_indices: dict[Match, int] = {}
        rows = [
            match_indices.setdefault(match, len(match_indices))
            for match in self._find_matches(sequences, threads)
        ]
        matches = list(match_indices)
        widened = self._widen_matches(matches, threads)
        # The barcodes are in preorder, so the first and the last determine the common ancestor.
        nodes = np.array([self._find_ancestor(match.barcodes) for match in widened])
        candidate_barcodes = [
            (wide if len(wide.barcodes) <= MAX_CANDIDATE_BARCODES else nearest).barcodes
            for nearest, wide in zip(matches, widened, strict=True)
        ]
        names, ranks = [UNKNOWN, *self._taxonomy.names[1:]], ["", *self._taxonomy.ranks[1:]]
        statistics = {
            "best_species": [self._find_best_species(match.barcodes) for match in matches],
            "identity": [match.identity for match in matches],
            "candidates": self._list_candidates(candidate_barcodes),
            "ecotag_taxon": np.array(names, object)[nodes],
            "ecotag_rank": np.array(ranks, object)[nodes],
            "best_match": np.array([self._get_first_id(match) for match in matches], object),
            "exact_search": [match.is_exact for match in widened],
            "reversed": [match.is_reversed for match in matches],
        }
        answers = {
            "query": np.arange(len(nodes)),
            "node": nodes,
            "probability": np.ones(len(nodes)),
        }
        return Predictions(answers, statistics, has_probabilities=False).take(np.array(rows))

    def _find_matches(self, sequences: Sequence[str], threads: int) -> list[Match]:
        def search(queries: Sequence[str], min_identity: float = 0) -> list[Match]:
            return _split_hits(self._index.find_nearest(queries, threads, min_identity))

        if not self._both_strands:
            return search(sequences)
        orientation = orient_sequences(
            sequences,
            search,
            lambda matches: np.array([match.identity for match in matches]),
            lambda queries: [
                match._replace(is_reversed=True) for match in search(queries, RELATED_IDENTITY)
            ],
        )
        matches = list(chain(*orientation.results))
        return [matches[row] for row in orientation.rows.tolist()]

    def _widen_matches(self, matches: list[Match], threads: int) -> list[Match]:
        """Add to each match the barcodes that reach its identity to one of its own."""
        centres = sorted({(barcode, m.identity) for m in matches for barcode in m.barcodes})
        hits = self._index.find_within(
            [self._index.references[barcode] for barcode, _ in centres],
            np.array([identity for _, identity in centres]),
            threads,
            MAX_CANDIDATE_BARCODES,
        )
        neighbourhoods = dict(zip(centres, _split_hits(hits), strict=True))
        widened = []
        for match in matches:
            parts = [match, *(neighbourhoods[centre, match.identity] for centre in match.barcodes)]
            barcodes = sorted({barcode for part in parts for barcode in part.barcodes})
            is_exact = all(part.is_exact for part in parts)
            widened.append(match._replace(barcodes=tuple(barcodes), is_exact=is_exact))
        return widened

    def _find_ancestor(self, barcodes: tuple[int, ...]) -> int:
        if not barcodes:
            return ROOT
        ends = self._ancestors[barcodes[0]], self._ancestors[barcodes[-1]]
        return self._taxonomy.find_common_ancestor(ends)

    def _find_best_species(self, barcodes: Iterable[int]) -> int:
        """Return the species with the most records of `barcodes`, the first among equals."""
        record_counts: Counter[int] = Counter()
        for barcode in barcodes:
            records = slice(self._record_offsets[barcode], self._record_offsets[barcode + 1])
            record_counts.update(self._record_species[records].tolist())
        return max(
            sorted(record_counts.keys() - {ROOT}), key=record_counts.__getitem__, default=ROOT
        )

    def _list_candidates(self, barcode_sets: list[tuple[int, ...]]) -> Texts:
        barcodes = np.fromiter(chain(*barcode_sets), np.int64)
        set_indices = np.repeat(np.arange(len(barcode_sets)), list(map(len, barcode_sets)))
        offsets = self._record_offsets
        rows, records = expand_ranges(offsets[barcodes], offsets[barcodes + 1])
        species = self._record_species[records]
        return list_candidates(
            self._taxonomy, len(barcode_sets), set_indices[rows], species, is_match=True
        )

    def _get_first_id(self, match: Match) -> str:
        """Return the id of the first record of the reference that is among the hits."""
        if not match.barcodes:
            return ""
        return str(self._first_ids[min(match.barcodes, key=self._first_records.__getitem__)])


def _split_hits(hits: Hits) -> list[Match]:
    """Return the match of each query. One without a hit of positive identity has no barcodes."""
    offsets = np.searchsorted(hits.query_indices, np.arange(len(hits.is_exact) + 1)).tolist()
    barcodes, identities = hits.reference_indices.tolist(), hits.identities.tolist()
    return [
        Match(tuple(barcodes[start:end]), identities[start], is_exact)
        if start < end and identities[start]
        else Match((), 0.0, is_exact)
        for (start, end), is_exact in zip(pairwise(offsets), hits.is_exact.tolist(), strict=True)
    ]
