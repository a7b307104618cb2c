"""Classifies joined sequences with any method, by filling their gap from the nearest barcodes.

The barcodes are compared with a query over its two ends only. Each of the nearest lends its gap to
one completion of the query, and the predictions of the completions are pooled. So the bases that
were not read never decide between two taxa.
"""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from rapidfuzz.distance import Levenshtein

from fyke.classifiers.model import Classifier
from fyke.classifiers.predictions import (
    Columns,
    Predictions,
    join_names,
    select_rows,
    update_best_species,
)
from fyke.core.arrays import Floats, Indices, compute_offsets, find_unique_pairs
from fyke.core.ranks import UNKNOWN
from fyke.reference.taxonomy import ROOT, Taxonomy
from fyke.sequence.alphabet import reverse_complement
from fyke.sequence.joined import JOIN_SPACER, is_joined
from fyke.sequence.neighbour_index import NeighbourIndex
from fyke.sequence.orientation import RELATED_IDENTITY, orient_sequences

MAX_COMPLETION_COUNT = 32  # of one query; more are thinned evenly
MAX_END_SHIFT = 12  # bases by which indels may move the end of a mate along a barcode


class _Match(NamedTuple):
    identity: float  # over the two ends; 0 if no barcode is related
    barcodes: list[str]


def predict_sequences(
    classifier: Classifier, taxonomy: Taxonomy, sequences: Sequence[str], threads: int
) -> Predictions:
    """Call `classifier.predict_proba`, with completions in place of each joined sequence."""
    joined = [index for index, sequence in enumerate(sequences) if is_joined(sequence)]
    if not joined:
        return classifier.predict_proba(sequences, threads)
    orientation = orient_sequences(
        [sequences[index] for index in joined],
        partial(_find_matches, classifier.get_barcodes(), threads),
        lambda matches: np.array([match.identity for match in matches]),
    )
    matches = [match for result in orientation.results for match in result]
    completions = [[sequence] for sequence in sequences]
    identities = np.full(len(sequences), np.inf)
    for row, index in enumerate(joined):
        match = matches[orientation.rows[row]]
        completions[index] = _complete_sequence(orientation.sequences[row], match.barcodes)
        identities[index] = match.identity or np.inf
        if orientation.is_reversed[row]:
            completions[index] = list(map(reverse_complement, completions[index]))
    queries = [completion for group in completions for completion in group]
    offsets = compute_offsets(map(len, completions))
    pooled = _pool_predictions(classifier.predict_proba(queries, threads), offsets, taxonomy)
    statistics = pooled.query_statistics
    statistics["identity"] = np.minimum(statistics["identity"], identities)
    return pooled


def _find_matches(barcodes: Sequence[str], threads: int, sequences: list[str]) -> list[_Match]:
    """Find the nearest barcodes of each joined sequence, after cutting them to its two lengths."""
    by_lengths = defaultdict(list)
    for index, sequence in enumerate(sequences):
        by_lengths[tuple(map(len, sequence.split(JOIN_SPACER)))].append(index)
    matches = [_Match(0, [])] * len(sequences)
    for (left_length, right_length), indices in by_lengths.items():
        by_ends = defaultdict(list)
        for barcode in barcodes:
            by_ends[barcode[:left_length] + barcode[-right_length:]].append(barcode)
        ends = list(by_ends)
        queries = [sequences[index].replace(JOIN_SPACER, "") for index in indices]
        hits = NeighbourIndex(ends, RELATED_IDENTITY).find_nearest(
            queries, threads, RELATED_IDENTITY
        )
        offsets = np.searchsorted(hits.query_indices, np.arange(len(indices) + 1)).tolist()
        for index, (start, end) in zip(indices, pairwise(offsets), strict=True):
            if start < end:
                nearest = (by_ends[ends[hit]] for hit in hits.reference_indices[start:end])
                found = [barcode for group in nearest for barcode in group]
                matches[index] = _Match(float(hits.identities[start]), found)
    return matches


def _complete_sequence(sequence: str, barcodes: list[str]) -> list[str]:
    """Return `sequence` with the gap of each of `barcodes`, or without its spacer if none."""
    left, right = sequence.split(JOIN_SPACER)
    if len(barcodes) > MAX_COMPLETION_COUNT:
        indices = np.linspace(0, len(barcodes) - 1, MAX_COMPLETION_COUNT).astype(int)
        barcodes = [barcodes[index] for index in indices]
    completions = set()
    for barcode in barcodes:
        start = _measure_prefix(left, barcode)
        end = len(barcode) - _measure_prefix(right[::-1], barcode[::-1])
        # The mates may overlap by too few bases to merge.
        completions.add(left + barcode[start:end] + right[max(start - end, 0) :])
    return sorted(completions) or [left + right]


def _measure_prefix(part: str, barcode: str) -> int:
    """Return the length of the prefix of `barcode` that is nearest to `part`."""
    shifts = sorted(range(-MAX_END_SHIFT, MAX_END_SHIFT + 1), key=abs)
    lengths = (min(max(len(part) + shift, 0), len(barcode)) for shift in shifts)
    return min(lengths, key=lambda length: Levenshtein.distance(part, barcode[:length]))


def _pool_predictions(parts: Predictions, offsets: Indices, taxonomy: Taxonomy) -> Predictions:
    """Pool the queries `offsets[i]:offsets[i + 1]` of `parts` into query i."""
    sizes = np.diff(offsets)
    queries = np.repeat(np.arange(len(sizes)), sizes)
    statistics = select_rows(parts.query_statistics, offsets[:-1])
    for query in np.flatnonzero(sizes > 1).tolist():
        group = select_rows(parts.query_statistics, np.arange(*offsets[query : query + 2]))
        statistics["candidates"][query] = join_names(";".join(group["candidates"]).split(";"))
        statistics["novel"][query] = group["novel"].all()
        is_one_species = len(set(group["best_species"])) == 1
        statistics["sole_match"][query] = is_one_species and group["sole_match"].all()
    if not parts.has_probabilities:
        return _pool_answers(parts, offsets, statistics, taxonomy)

    # Each species has the same weight, however many completions it has.
    species_queries, _, groups = find_unique_pairs(queries, parts.query_statistics["best_species"])
    weights = 1 / (np.bincount(groups)[groups] * np.bincount(species_queries)[queries])
    rows = _average_rows(parts.taxon_probabilities, queries, weights)
    pooled_rows = select_rows(rows, sizes[rows["query"]] > 1)
    return parts.replace(rows, update_best_species(statistics, pooled_rows, taxonomy))


def _average_rows(rows: Columns, queries: Indices, weights: Floats) -> Columns:
    """Sum the weighted probabilities of each node, given each part's query and weight."""
    new_queries, _, indices = find_unique_pairs(queries[rows["query"]], rows["node"])
    averaged = select_rows(rows, np.unique(indices, return_index=True)[1])
    for name, column in rows.items():
        if column.dtype.kind == "f":
            sums = np.bincount(indices, column * weights[rows["query"]])
            averaged[name] = sums.astype(column.dtype)
    return averaged | {"query": new_queries}


def _pool_answers(
    parts: Predictions, offsets: Indices, statistics: Columns, taxonomy: Taxonomy
) -> Predictions:
    """Give each query the common ancestor of the single answers of its parts."""
    answers = parts.take(np.arange(len(parts))).taxon_probabilities
    nodes = [taxonomy.find_common_ancestor(answers["node"][a:b]) for a, b in pairwise(offsets)]
    if "ecotag_taxon" in statistics:
        names = [UNKNOWN if node == ROOT else taxonomy.names[node] for node in nodes]
        ranks = ["" if node == ROOT else taxonomy.ranks[node] for node in nodes]
        statistics["ecotag_taxon"], statistics["ecotag_rank"] = np.array([names, ranks], object)
    rows = {"query": np.arange(len(nodes)), "node": np.array(nodes)}
    return parts.replace(select_rows(answers, offsets[:-1]) | rows, statistics)
