"""Selects a query's candidate species, and summarises its edit costs around each in the tree.

A *distance* here is an edit cost divided by TYPICAL_EDIT_COST and by the query's length in units
of UNIT_LENGTH, so it approximates the number of mutations per 60 bases. A barcoded leaf at
distance d has the weight exp(-(d - d_min) / scale), with a sharp and a broad scale. The *support*
of a leaf is the sum of these weights, each divided by the number of leaves in the smallest clade
that contains both. Constant divisors and offsets only scale the features for the ranker.
"""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from fyke.classifiers.auxiliary import GROUP_RANKS
from fyke.classifiers.phylo.species_index import Floats32, Ids, SpeciesIndex
from fyke.core.arrays import Indices, Mask, pack_keys
from fyke.core.compiled import allocating_kernel, kernel, rare_kernel
from fyke.reference.taxonomy import find_marked_ancestors

MAX_SUPPORTED_CANDIDATES, MAX_SURVEYED_CANDIDATES = 128, 224
CLADE_SIZES = (1, 2, 4, 12, 40, 200)  # in barcoded leaves
MAX_ANCESTORS = 256  # that are visited from a candidate towards the root
UNIT_LENGTH, TYPICAL_EDIT_COST = 60, 1.5
SHARP_SCALE, BROAD_SCALE = 0.8, 2.5
MAX_EXCESS_DISTANCE = 40.0  # d - d_min is capped at this in the weights
NO_DISTANCE = 1e4  # of a leaf without records
RANK_COUNT = len(GROUP_RANKS)
DISTANCE_DIVISOR, LOG_DIVISOR = 8, 4

# The columns of a candidate's features. "Best" refers to the leaf nearest to the query.
IS_BARCODED, OWN_DISTANCE, BEST_DISTANCE, LOG_SUPPORT = range(4)
LOG_BEST_DISTANCE, IS_BEST_EXACT, LOG_EXCESS_DISTANCE, IS_OWN_EXACT = range(4, 8)
LOG_BEST_CLADE_SIZE, LOG_BROAD_SUPPORT, LOG_LOCAL_WEIGHT, LOG_BEST_CLADE_AGE = range(8, 12)
LOG_TOTAL_WEIGHT, LOG_RECORD_COUNT, LOG_NEAREST_RECORD_FRACTION = range(12, 15)
CLADE_FEATURES_START = 15  # three for each of CLADE_SIZES
RANK_FEATURES_START = CLADE_FEATURES_START + 3 * len(CLADE_SIZES)  # four for each of GROUP_RANKS
FEATURE_COUNT = RANK_FEATURES_START + 4 * RANK_COUNT

# The columns of the statistics over the barcoded leaves of a clade or taxon.
STATISTIC_COUNT = 5
MIN_DISTANCE, LEAF_COUNT, DISTANCE_SUM, SHARP_SUM, BROAD_SUM = range(STATISTIC_COUNT)
EMPTY_STATISTICS = tuple(np.array([NO_DISTANCE, 0, 0, 0, 0], np.float32))


class PrunedTreeArrays(NamedTuple):
    """A `SpeciesIndex` as arrays for the kernels, with the tree pruned to the barcoded tips.

    The pruned tree keeps the root, the barcoded tips and the forks between them. A leaf's
    *junction* is its nearest ancestor in the full tree, itself included, with a barcode below it.
    Depths are in units of the mean distance from a barcoded tip to its fork with another one.
    """

    # By node of the pruned tree.
    parents: Ids
    depths: Floats32
    clade_sizes: Ids  # in leaves of the full tree
    # By leaf.
    leaf_nodes: Ids  # the node at, or next below, the junction
    junction_depths: Floats32  # the parent's depth if the leaf is its own junction
    junction_sizes: Ids
    leaf_depths: Floats32
    is_species: Mask
    groups: Ids  # of shape (RANK_COUNT, leaf_count), numbered consecutively over all ranks
    group_sizes: Ids  # by group
    barcoded_leaves: Ids
    surveyed_leaves: Ids
    site_counts: Ids  # of `surveyed_leaves`
    record_offsets: Ids
    record_barcodes: Ids

    @classmethod
    def from_index(cls, index: SpeciesIndex) -> Self:
        tree, barcoded_tips = index.tree, index.tips[index.is_barcoded]
        nodes = np.arange(len(tree), dtype=np.int32)
        barcoded_counts = tree.count_in_clades(barcoded_tips)
        forks = find_marked_ancestors(tree.parents, barcoded_counts > 1)[barcoded_tips]
        depth_unit = np.mean(tree.depths[barcoded_tips] - tree.depths[forks]) or 1
        depths = (tree.depths / depth_unit).astype(np.float32)
        # Nodes with the same barcoded tips form a chain, of which only the lowest node is kept.
        has_barcodes = barcoded_counts > 0
        continues_chain = has_barcodes & (barcoded_counts == barcoded_counts[tree.parents])
        next_in_chain = nodes.copy()
        next_in_chain[tree.parents[continues_chain]] = nodes[continues_chain]
        next_in_chain[0] = 0
        is_kept = has_barcodes & (next_in_chain == nodes)
        pruned_ids = np.cumsum(is_kept, dtype=np.int32) - 1
        junctions = find_marked_ancestors(tree.parents, has_barcodes)[index.tips]
        clade_sizes = tree.count_in_clades(index.tips)
        group_keys = pack_keys(np.arange(RANK_COUNT)[:, None], index.groups)
        _, groups, group_sizes = np.unique(group_keys, return_inverse=True, return_counts=True)
        surveyed_leaves = np.flatnonzero(index.site_counts)
        return cls(
            parents=pruned_ids[find_marked_ancestors(tree.parents, is_kept)[tree.parents[is_kept]]],
            depths=depths[is_kept],
            clade_sizes=clade_sizes[is_kept],
            leaf_nodes=pruned_ids[find_marked_ancestors(next_in_chain, is_kept)[junctions]],
            junction_depths=depths[np.minimum(junctions, tree.parents[index.tips])],
            junction_sizes=clade_sizes[junctions],
            leaf_depths=depths[index.tips],
            is_species=index.is_species,
            groups=groups.astype(np.int32),
            group_sizes=group_sizes.astype(np.int32),
            barcoded_leaves=np.flatnonzero(index.is_barcoded).astype(np.int32),
            surveyed_leaves=surveyed_leaves.astype(np.int32),
            site_counts=index.site_counts[surveyed_leaves].astype(np.int32),
            record_offsets=index.record_offsets,
            record_barcodes=index.record_barcodes,
        )


class QueryBuffers(NamedTuple):
    """The aggregated distances of one query, overwritten for the next."""

    distances: Floats32  # by leaf, the minimum over its records, or NO_DISTANCE
    nearest_record_counts: Floats32  # by leaf, the number of records at that minimum
    clade_statistics: Floats32  # of shape (node_count, STATISTIC_COUNT)
    group_statistics: Floats32  # of shape (group_count, STATISTIC_COUNT)
    outside_support: Floats32  # by node, the sharp support from barcodes outside its clade


def compute_candidate_features(
    tree: PrunedTreeArrays, edit_costs: NDArray[np.uint16], query_lengths: Indices, exclusions: Ids
) -> tuple[Ids, Floats32]:
    """Select the candidate leaves of each query, and compute their features.

    Parameters
    ----------
    edit_costs
        Of shape (query_count, barcode_count).
    query_lengths
        In bases, of shape (query_count,).
    exclusions
        A `training_data.Exclusion` per query, of shape (query_count, 3).

    Returns
    -------
    leaves
        Of shape (query_count, 1 + candidate_count), padded with -1. Column 0 is not a candidate:
        it is the leaf with the nearest barcode.
    features
        Of shape (query_count, 1 + candidate_count, FEATURE_COUNT).
    """
    query_count, leaf_count, node_count = len(edit_costs), len(tree.leaf_nodes), len(tree.parents)
    surveyed_count = min(MAX_SURVEYED_CANDIDATES, len(tree.surveyed_leaves))
    column_count = 1 + min(MAX_SUPPORTED_CANDIDATES + surveyed_count, leaf_count)
    leaves = np.full((query_count, column_count), -1, np.int32)
    features = np.zeros((query_count, column_count, FEATURE_COUNT), np.float32)
    buffers = QueryBuffers(
        np.full(leaf_count, NO_DISTANCE, np.float32),
        np.empty(leaf_count, np.float32),
        np.empty((node_count, STATISTIC_COUNT), np.float32),
        np.empty((len(tree.group_sizes), STATISTIC_COUNT), np.float32),
        np.empty(node_count, np.float32),
    )
    cost_units = TYPICAL_EDIT_COST * np.maximum(query_lengths / UNIT_LENGTH, 1)
    _process_queries(tree, edit_costs, cost_units, exclusions, buffers, leaves, features)
    return leaves, features


@allocating_kernel
def _process_queries(
    tree: PrunedTreeArrays,
    edit_costs: NDArray[np.uint16],
    cost_units: NDArray[np.float64],
    exclusions: Ids,
    buffers: QueryBuffers,
    leaves: Ids,
    features: Floats32,
) -> None:
    for query, cost_unit in enumerate(cost_units):
        exclusion = exclusions[query]
        best_leaf = _fill_leaf_distances(tree, edit_costs[query], cost_unit, exclusion, buffers)
        excess_costs = np.arange(int(MAX_EXCESS_DISTANCE * cost_unit) + 2)
        excess = np.minimum(excess_costs / cost_unit, MAX_EXCESS_DISTANCE).astype(np.float32)
        sharp_weights, broad_weights = np.exp(-excess / SHARP_SCALE), np.exp(-excess / BROAD_SCALE)
        _fill_statistics(tree, best_leaf, cost_unit, sharp_weights, broad_weights, buffers)
        candidates = _select_candidates(tree, buffers, exclusion[2])
        leaves[query, 0] = best_leaf
        for column, leaf in enumerate(candidates):
            leaves[query, 1 + column] = leaf
        for column, leaf in enumerate(leaves[query, : 1 + len(candidates)]):
            _fill_features(tree, leaf, best_leaf, exclusion, buffers, features[query, column])


@rare_kernel
def _fill_leaf_distances(
    tree: PrunedTreeArrays,
    edit_costs: NDArray[np.uint16],
    cost_unit: float,
    exclusion: Ids,
    buffers: QueryBuffers,
) -> int:
    """Fill the buffers that are indexed by leaf, and return the nearest leaf."""
    best_leaf = tree.barcoded_leaves[0]
    for leaf in tree.barcoded_leaves:
        min_distance, tie_count = NO_DISTANCE, 0
        for record in range(tree.record_offsets[leaf], tree.record_offsets[leaf + 1]):
            if not exclusion[0] <= record < exclusion[1]:
                distance = edit_costs[tree.record_barcodes[record]] * (1 / cost_unit)
                tie_count = 1 if distance < min_distance else tie_count + (distance == min_distance)
                min_distance = min(min_distance, distance)
        buffers.distances[leaf], buffers.nearest_record_counts[leaf] = min_distance, tie_count
        if buffers.distances[leaf] < buffers.distances[best_leaf]:
            best_leaf = leaf
    return int(best_leaf)


@rare_kernel
def _fill_statistics(
    tree: PrunedTreeArrays,
    best_leaf: int,
    cost_unit: float,
    sharp_weights: Floats32,
    broad_weights: Floats32,
    buffers: QueryBuffers,
) -> None:
    """Aggregate the leaves by clade and group. The weights are indexed by excess edit cost."""
    clades, groups = buffers.clade_statistics, buffers.group_statistics
    best_distance, support = buffers.distances[best_leaf], buffers.outside_support
    _clear_statistics(clades)
    _clear_statistics(groups)
    for leaf in tree.barcoded_leaves:
        distance, tip = buffers.distances[leaf], clades[tree.leaf_nodes[leaf]]
        if distance < NO_DISTANCE:
            excess = min(int((distance - best_distance) * cost_unit + 0.5), len(sharp_weights) - 1)
            tip[MIN_DISTANCE], tip[LEAF_COUNT], tip[DISTANCE_SUM] = distance, 1, distance
            tip[SHARP_SUM], tip[BROAD_SUM] = sharp_weights[excess], broad_weights[excess]
            for rank in range(RANK_COUNT):
                _merge_statistics(groups[tree.groups[rank, leaf]], tip)
    for node in range(len(clades) - 1, 0, -1):
        _merge_statistics(clades[tree.parents[node]], clades[node])
    support[0] = 0
    for node in range(1, len(clades)):
        parent = tree.parents[node]
        sibling_weight = max(clades[parent, SHARP_SUM] - clades[node, SHARP_SUM], np.float32(0))
        parent_size = np.float32(max(tree.clade_sizes[parent], 1))
        support[node] = support[parent] + sibling_weight / parent_size


@kernel
def _clear_statistics(table: Floats32) -> None:
    for row in range(len(table)):
        for column in range(STATISTIC_COUNT):
            table[row, column] = EMPTY_STATISTICS[column]


@kernel
def _get_statistics(table: Floats32, row: int) -> tuple[np.float32, ...]:
    return table[row, 0], table[row, 1], table[row, 2], table[row, 3], table[row, 4]


@kernel
def _merge_statistics(target: Floats32, source: Floats32) -> None:
    target[MIN_DISTANCE] = min(target[MIN_DISTANCE], source[MIN_DISTANCE])
    for column in range(1, STATISTIC_COUNT):
        target[column] += source[column]


@allocating_kernel
def _select_candidates(
    tree: PrunedTreeArrays, buffers: QueryBuffers, excluded_leaf: int
) -> Indices:
    """Return the species of most support, then the unbarcoded ones of most support times sites."""
    support, clades = buffers.outside_support, buffers.clade_statistics
    distances = buffers.distances
    is_species, junction_sizes, site_counts = tree.is_species, tree.junction_sizes, tree.site_counts
    scores = np.empty(len(is_species), np.float32)  # negative for leaves that cannot be selected
    for leaf, node in enumerate(tree.leaf_nodes):
        inside_support = clades[node, SHARP_SUM] / np.float32(junction_sizes[leaf])
        scores[leaf] = support[node] + inside_support if is_species[leaf] else -NO_DISTANCE
    if excluded_leaf >= 0:
        scores[excluded_leaf] = -NO_DISTANCE
    supported = _find_top_scores(scores, MAX_SUPPORTED_CANDIDATES)
    scores[supported] = -NO_DISTANCE
    survey_scores = np.full(len(site_counts), -NO_DISTANCE, np.float32)
    for index, leaf in enumerate(tree.surveyed_leaves):
        if distances[leaf] == NO_DISTANCE and scores[leaf] >= 0:
            survey_scores[index] = scores[leaf] * site_counts[index]
    surveyed = tree.surveyed_leaves[_find_top_scores(survey_scores, MAX_SURVEYED_CANDIDATES)]
    return np.concatenate((supported, surveyed.astype(np.int64)))


@allocating_kernel
def _find_top_scores(scores: Floats32, count: int) -> Indices:
    """Return the indices of up to `count` non-negative scores, highest first, ties in order."""
    # The maxima of `count` disjoint subsets are all at least their minimum, so that is a lower
    # bound on the `count`th highest score. Only the few scores that reach it are sorted.
    maxima = np.full(count, -1, np.float32)
    for start in range(0, len(scores) - count + 1, count):
        for subset, score in enumerate(scores[start : start + count]):
            maxima[subset] = max(maxima[subset], score)
    indices = np.flatnonzero(scores >= maxima.min())
    return indices[np.argsort(-scores[indices], kind="mergesort")[:count]]


@rare_kernel
def _fill_features(
    tree: PrunedTreeArrays,
    leaf: int,
    best_leaf: int,
    exclusion: Ids,
    buffers: QueryBuffers,
    row: Floats32,
) -> None:
    """Write the features of `leaf` into `row`, which is zero on entry."""
    distance, best_distance = buffers.distances[leaf], buffers.distances[best_leaf]
    row[BEST_DISTANCE] = best_distance / DISTANCE_DIVISOR
    row[LOG_BEST_DISTANCE], row[IS_BEST_EXACT] = np.log1p(best_distance), best_distance == 0
    row[LOG_TOTAL_WEIGHT] = np.log(buffers.clade_statistics[0, BROAD_SUM]) / LOG_DIVISOR
    if distance < NO_DISTANCE:
        row[IS_BARCODED], row[OWN_DISTANCE] = 1, min(distance, 24) / DISTANCE_DIVISOR
        row[LOG_EXCESS_DISTANCE] = np.log1p(distance - best_distance)
        row[IS_OWN_EXACT] = distance == 0
        start, end = tree.record_offsets[leaf], tree.record_offsets[leaf + 1]
        record_count = end - start - max(min(end, exclusion[1]) - max(start, exclusion[0]), 0)
        row[LOG_RECORD_COUNT] = np.log(record_count) / 2
        row[LOG_NEAREST_RECORD_FRACTION] = np.log(
            buffers.nearest_record_counts[leaf] / record_count
        )
    _fill_ancestor_features(tree, leaf, distance, best_distance, buffers.clade_statistics, row)
    # For its genus, family and order: barcoded leaves, leaves, excess distance and mean weight.
    for rank in range(RANK_COUNT):
        group, offset = tree.groups[rank, leaf], RANK_FEATURES_START + 4 * rank
        statistics = _get_statistics(buffers.group_statistics, group)
        row[offset] = np.log1p(statistics[LEAF_COUNT]) / 3
        row[offset + 1] = np.log(tree.group_sizes[group]) / LOG_DIVISOR
        if statistics[LEAF_COUNT]:
            mean_weight = statistics[SHARP_SUM] / statistics[LEAF_COUNT]
            row[offset + 2] = np.log1p(statistics[MIN_DISTANCE] - best_distance)
            row[offset + 3] = np.log(mean_weight + 1e-7) / LOG_DIVISOR


@kernel
def _fill_ancestor_features(
    tree: PrunedTreeArrays,
    leaf: int,
    distance: float,
    best_distance: float,
    clades: Floats32,
    row: Floats32,
) -> None:
    """Write the features that accumulate over the nested clades from `leaf` to the root."""
    node, depth, size = tree.leaf_nodes[leaf], tree.junction_depths[leaf], tree.junction_sizes[leaf]
    child = EMPTY_STATISTICS  # of the clade that was visited last
    if tree.record_offsets[leaf] < tree.record_offsets[leaf + 1]:
        child = _get_statistics(clades, node)
    sharp_support, broad_support = child[SHARP_SUM], child[BROAD_SUM]
    # The local weight is the mean sharp weight under a kernel that decays with divergence time.
    local_weight_sum, local_count = sharp_support, child[LEAF_COUNT]
    # The age of the smallest clade with a barcode at `best_distance`; negative until it is found.
    best_clade_age = -1.0 if distance > best_distance else 0.0
    size_index = 0
    for _ in range(MAX_ANCESTORS):
        age, clade = tree.leaf_depths[leaf] - depth, _get_statistics(clades, node)
        if clade[LEAF_COUNT] > child[LEAF_COUNT]:
            sibling_weight = max(clade[SHARP_SUM] - child[SHARP_SUM], 0)
            sharp_support += sibling_weight / size
            broad_support += max(clade[BROAD_SUM] - child[BROAD_SUM], 0) / size
            decay = 1 / (0.25 + age) ** 4
            local_weight_sum += decay * sibling_weight
            local_count += decay * (clade[LEAF_COUNT] - child[LEAF_COUNT])
        if best_clade_age < 0 and clade[MIN_DISTANCE] <= best_distance:
            best_clade_age = age
            row[LOG_BEST_CLADE_SIZE] = np.log(size) / LOG_DIVISOR
        # For the smallest clade of each size: its age, and its minimum and mean excess distance.
        while size_index < len(CLADE_SIZES) and (
            clade[LEAF_COUNT] >= CLADE_SIZES[size_index] or node == 0
        ):
            offset = CLADE_FEATURES_START + 3 * size_index
            mean_distance = clade[DISTANCE_SUM] / clade[LEAF_COUNT]
            row[offset] = np.log(0.1 + age)
            row[offset + 1] = np.log1p(clade[MIN_DISTANCE] - best_distance)
            row[offset + 2] = (mean_distance - best_distance) / DISTANCE_DIVISOR
            size_index += 1
        if node == 0:
            break
        child, node = clade, tree.parents[node]
        depth, size = tree.depths[node], tree.clade_sizes[node]
    if best_clade_age < 0:
        best_clade_age = tree.leaf_depths[leaf]
    row[LOG_SUPPORT] = np.log(sharp_support + 1e-7) / LOG_DIVISOR
    row[LOG_BROAD_SUPPORT] = np.log(broad_support + 1e-7) / LOG_DIVISOR
    row[LOG_LOCAL_WEIGHT] = np.log(local_weight_sum / (local_count + 1e-12) + 1e-7) / LOG_DIVISOR
    row[LOG_BEST_CLADE_AGE] = np.log(0.1 + best_clade_age)
