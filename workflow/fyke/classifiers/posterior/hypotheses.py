"""The hypotheses about a query, and the features by which each is scored.

A hypothesis is a species, or a higher taxon of which the query is an unreferenced member. The null
hypothesis, that the query is none of these, has the score 0 and no row.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fyke.classifiers.posterior.neighbours import EDITS, Differences, Neighbours
from fyke.classifiers.posterior.reference import PosteriorReference
from fyke.classifiers.posterior.regression import Alternatives
from fyke.core.arrays import Floats, Indices, find_unique_pairs, is_run_start
from fyke.reference.taxonomy import ROOT, Taxonomy
from fyke.sequence.kmers import BITSET_KMER_LENGTH

Features = dict[str, NDArray[Any]]

# Each of these ranks has its own weights. Higher ranks share those of the last.
WEIGHTED_RANKS = ("species", "genus", "family", "order", "class")
MAX_DIVERGENCE = 0.4  # edits per base; no taxon counts as more distant
DENSITY_SCALE = 3  # edits over which a taxon's contribution to `neighbour_density` falls by 1/e
# A taxon with more than this factor times the nearest one's edits, plus the offset, is pruned.
PRUNING_FACTOR, PRUNING_OFFSET = 1.5, 4
# The features that have a second weight, which applies where the query equals a barcode.
EXACT_INTERACTIONS = (
    *("competitor_distance", "competitor_adjacent", "neighbour_density", "barcode_sharing"),
    *("support", "member_count", "is_singleton", "sibling_count"),
)


class Exclusions(NamedTuple):
    """The part of the reference that each query must ignore, in a leave-out trial."""

    clades: Indices  # the root for none
    entries: Indices  # each loses one record; -1 for none

    @classmethod
    def make_empty(cls, query_count: int) -> Exclusions:
        return cls(np.full(query_count, ROOT), np.full(query_count, -1))


class Hypotheses(NamedTuple):
    """The hypotheses of one rank, sorted by query."""

    nodes: Indices
    differences: Differences
    feature_names: tuple[str, ...]
    alternatives: Alternatives

    @property
    def query_indices(self) -> Indices:
        return self.alternatives.query_indices

    @property
    def unmatched_kmer_edits(self) -> Floats:
        """The edits that would explain the query's k-mers that no barcode of the taxon has."""
        row = self.feature_names.index("unmatched_kmers")
        return np.asarray(np.expm1(self.alternatives.features[row]))


class _TaxonMatches(NamedTuple):
    """A query's neighbours, aggregated by taxon. The rows are sorted by query and taxon."""

    query_indices: Indices
    nodes: Indices
    differences: Differences  # the minimum of each kind over the taxon's members
    shares_barcode: NDArray[np.bool_]  # a neighbour in the taxon is also another species' barcode
    neighbour_starts: Indices  # the taxon's range of rows in the neighbours
    neighbour_ends: Indices
    second_edits: Indices  # to the second nearest member
    support: Floats  # the sum of exp(-excess edits over the nearest member) over its members

    def select(self, mask: NDArray[np.bool_]) -> _TaxonMatches:
        rows = np.flatnonzero(mask)
        return _TaxonMatches._make(column.take(rows, axis=-1) for column in self)


def build_hypotheses(
    reference: PosteriorReference,
    neighbours: Neighbours,
    query_lengths: Indices,
    exclusions: Exclusions,
) -> list[Hypotheses]:
    """Build the hypotheses of each main rank, from species upwards.

    Parameters
    ----------
    reference, neighbours
        The reference, and the queries' neighbours in it.
    query_lengths
        In bases, of shape (query_count,).
    exclusions
        The features are computed as if the reference lacked these.
    """
    max_edits = np.ceil(MAX_DIVERGENCE * query_lengths).astype(np.int64) + 1
    neighbours, record_counts = _exclude_neighbours(reference, neighbours, exclusions)
    lowest_matches = _aggregate_matches(
        _list_matches(reference, neighbours), record_counts, max_edits
    )
    nearest_edits = max_edits.copy()
    np.minimum.at(nearest_edits, lowest_matches.query_indices, lowest_matches.differences[EDITS])
    pruning_edits = np.minimum(PRUNING_FACTOR * nearest_edits + PRUNING_OFFSET, max_edits)
    hypotheses = []
    for level, ancestors in enumerate(reference.ancestors.values()):
        matches = lowest_matches.select(ancestors[lowest_matches.nodes] != ROOT)
        if level == 0:
            member_counts = _count_records(reference, matches, exclusions)
        else:
            nodes = ancestors[matches.nodes].astype(np.int64)
            matches = _aggregate_matches(matches._replace(nodes=nodes), 1, max_edits)
            member_counts = _count_taxa(reference, matches.nodes, matches.query_indices, exclusions)
        context = _compute_context_features(matches, member_counts, max_edits)
        is_kept = matches.differences[EDITS] <= pruning_edits[matches.query_indices]
        matches = matches.select(is_kept)
        queries, parents = matches.query_indices, reference.main_rank_parents[matches.nodes]

        features = _compute_match_features(
            neighbours, matches, query_lengths[queries], nearest_edits[queries]
        )
        features |= {name: values[is_kept] for name, values in context.items()}
        sibling_counts = _count_taxa(reference, parents, queries, exclusions)
        features["sibling_count"] = np.log(sibling_counts) * (parents != ROOT)
        for name in EXACT_INTERACTIONS:
            features[f"exact_{name}"] = features[name] * features["is_exact"]
        weight_row = min(level, len(WEIGHTED_RANKS) - 1)
        alternatives = Alternatives(weight_row, queries, np.array([*features.values()], np.float64))
        hypotheses.append(
            Hypotheses(matches.nodes, matches.differences, tuple(features), alternatives)
        )
    return hypotheses


def _exclude_neighbours(
    reference: PosteriorReference, neighbours: Neighbours, exclusions: Exclusions
) -> tuple[Neighbours, Indices]:
    """Return the neighbours that remain, and the number of records that each still has."""
    queries, entries = neighbours.query_indices, neighbours.entry_indices
    record_counts = reference.record_counts[entries] - (entries == exclusions.entries[queries])
    clades, nodes = exclusions.clades[queries], reference.taxon_ids[entries]
    is_excluded = (clades != ROOT) & _is_in_clade(reference.taxonomy, nodes, clades)
    rows = np.flatnonzero((record_counts > 0) & ~is_excluded)
    return neighbours.take(rows), record_counts[rows]


def _list_matches(reference: PosteriorReference, neighbours: Neighbours) -> _TaxonMatches:
    """Return a row for each neighbour, to be aggregated."""
    queries, entries = neighbours.query_indices, neighbours.entry_indices
    pair_indices = find_unique_pairs(queries, reference.barcode_indices[entries])[2]
    rows = np.arange(len(queries))
    return _TaxonMatches(
        queries,
        reference.taxon_ids[entries],
        neighbours.differences,
        shares_barcode=np.bincount(pair_indices)[pair_indices] > 1,
        neighbour_starts=rows,
        neighbour_ends=rows + 1,
        second_edits=neighbours.differences[EDITS],
        support=np.ones(len(rows)),
    )


def _aggregate_matches(
    members: _TaxonMatches, member_weights: Indices | int, max_edits: Indices
) -> _TaxonMatches:
    """Merge consecutive rows of one query and node. Each row counts `member_weights` times."""
    starts, runs = _index_runs(members.query_indices, members.nodes)
    queries, edits = members.query_indices[starts], members.differences[EDITS]
    minima = np.minimum.reduceat(members.differences, starts, axis=1)
    return _TaxonMatches(
        queries,
        members.nodes[starts],
        minima,
        np.bincount(runs, members.shares_barcode) > 0,
        members.neighbour_starts[starts],
        np.maximum.reduceat(members.neighbour_ends, starts),
        _find_second_lowest(edits, minima[EDITS], starts, runs, max_edits[queries]),
        np.bincount(runs, member_weights * np.exp(minima[EDITS][runs] - edits)).astype(float),
    )


def _compute_match_features(
    neighbours: Neighbours, matches: _TaxonMatches, query_lengths: Indices, nearest_edits: Indices
) -> Features:
    """Describe how close each taxon is, absolutely and relative to the nearest barcode of all."""
    edits, transversions, compressed_edits, length_differences = matches.differences
    kmer_counts = neighbours.count_unmatched_kmers(matches.neighbour_starts, matches.neighbour_ends)
    return {
        "intercept": np.ones(len(edits)),
        "is_exact": edits == 0,
        "has_one_edit": edits == 1,
        "edits": np.log1p(edits),
        "divergence": 10 * edits / query_lengths.clip(min=1),
        "transversions": np.log1p(transversions),
        "compressed_edits": np.log1p(compressed_edits),
        "length_difference": np.log1p(length_differences),
        "unmatched_kmers": np.log1p(np.minimum(kmer_counts / BITSET_KMER_LENGTH, edits)),
        "has_excess_edits": edits > nearest_edits,
        "excess_edits": np.log1p(edits - nearest_edits),
    }


def _compute_context_features(
    matches: _TaxonMatches, member_counts: Indices, max_edits: Indices
) -> Features:
    """Describe how well each taxon is sampled, and how near the other taxa of its rank are."""
    edits = matches.differences[EDITS]
    starts, runs = _index_runs(matches.query_indices)
    lowest = np.minimum.reduceat(edits, starts)
    limits = max_edits[matches.query_indices[starts]]
    second_lowest = _find_second_lowest(edits, lowest, starts, runs, limits)
    is_nearest = edits == lowest[runs]
    competitor_edits = np.where(is_nearest, second_lowest[runs], lowest[runs])
    closeness = np.exp((lowest[runs] - edits) / DENSITY_SCALE)
    density, sharing, sampling = (
        np.bincount(runs, closeness * values)[runs]
        for values in (1, matches.shares_barcode, np.log(member_counts))
    )
    return {
        "competitor_distance": np.log1p(competitor_edits),
        "is_tied": competitor_edits == edits,
        "competitor_adjacent": competitor_edits == edits + 1,
        "tie_count": np.log(np.bincount(runs, is_nearest)[runs]),
        "neighbour_density": np.log(density),
        "barcode_sharing": sharing / (density + 1),
        "neighbour_sampling": sampling / (density + 1),
        "support": np.log(matches.support),
        "tied_support": np.log(matches.support) * (competitor_edits == edits),
        "second_member": np.log((matches.second_edits + 1) / (edits + 1)) * (member_counts > 1),
        "member_count": np.log(member_counts),
        "is_singleton": member_counts == 1,
    }


def _count_records(
    reference: PosteriorReference, matches: _TaxonMatches, exclusions: Exclusions
) -> Indices:
    """Count the records of each matched species, without an excluded one."""
    excluded = exclusions.entries[matches.query_indices]
    loses_record = (excluded >= 0) & (reference.taxon_ids[excluded] == matches.nodes)
    return np.asarray(reference.clade_record_counts[matches.nodes] - loses_record)


def _count_taxa(
    reference: PosteriorReference, nodes: Indices, query_indices: Indices, exclusions: Exclusions
) -> Indices:
    """Count the referenced taxa in the clade of each node, without its query's excluded clade."""
    excluded, counts = exclusions.clades[query_indices], reference.clade_taxon_counts
    loses_clade = (excluded != ROOT) & _is_in_clade(reference.taxonomy, excluded, nodes)
    return np.asarray(counts[nodes] - counts[excluded] * loses_clade)


def _is_in_clade(taxonomy: Taxonomy, nodes: Indices, clades: Indices) -> NDArray[np.bool_]:
    return np.asarray((clades <= nodes) & (nodes < taxonomy.clade_ends[clades]))


def _index_runs(*keys: Indices) -> tuple[Indices, Indices]:
    """Return the first row of each run of equal `keys`, and the run of each row."""
    is_start = is_run_start(*keys)
    return np.flatnonzero(is_start), np.cumsum(is_start) - 1


def _find_second_lowest(
    edits: Indices, lowest: Indices, starts: Indices, runs: Indices, limits: Indices
) -> Indices:
    """Return the second lowest `edits` of each run, given its `lowest`, and at most its limit."""
    is_lowest = edits == lowest[runs]
    next_higher = np.minimum.reduceat(np.where(is_lowest, limits[runs], edits), starts)
    return np.minimum(np.where(np.bincount(runs, is_lowest) > 1, lowest, next_higher), limits)
