"""Clade probabilities: a classifier's probabilities summed up the taxonomy."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fyke.classifiers.predictions import PROBABILITY_TOLERANCE, Columns
from fyke.core.arrays import Floats, Indices, find_unique_pairs, is_run_start
from fyke.reference.taxonomy import ROOT


class CladeProbabilities(NamedTuple):
    """Rows of a query, a taxon, and the probability that the query lies within that taxon.

    The rows are sorted by query, and then by descending probability.
    """

    query_indices: Indices
    nodes: Indices
    probabilities: Floats

    def select(self, mask: NDArray[np.bool_]) -> CladeProbabilities:
        return CladeProbabilities._make(column[mask] for column in self)

    def find_most_probable(
        self, is_eligible: NDArray[np.bool_], query_count: int
    ) -> tuple[Indices, Floats]:
        """Return each query's most probable node of the mask `is_eligible`, or the root and 0."""
        rows = self.select(is_eligible[self.nodes])
        rows = rows.select(is_run_start(rows.query_indices))
        nodes, probabilities = np.full(query_count, ROOT, np.int64), np.zeros(query_count)
        nodes[rows.query_indices] = rows.nodes
        probabilities[rows.query_indices] = rows.probabilities
        return nodes, probabilities

    def get_probabilities(self, nodes: Indices) -> Floats:
        """Return the probability of one node per query, or NaN for the root."""
        rows = self.select(self.nodes == nodes[self.query_indices])
        probabilities = np.full(len(nodes), np.nan)
        probabilities[rows.query_indices] = rows.probabilities
        return probabilities

    def find_deepest(self, parents: Indices, query_count: int) -> Indices:
        """Descend from the root to each query's most probable child, until none is left or two tie.

        Parameters
        ----------
        parents
            The parent of each node, as in `sum_over_clades`.
        query_count
            The number of queries.

        Returns
        -------
        numpy.ndarray
            The last node reached, of shape (query_count,).
        """
        deepest = np.full(query_count, ROOT, np.int64)
        while True:
            children = self.select(parents[self.nodes] == deepest[self.query_indices])
            is_first = is_run_start(children.query_indices)
            is_last = np.roll(is_first, -1)
            exceeds_next = np.diff(children.probabilities, append=0) < -PROBABILITY_TOLERANCE
            steps = children.select(is_first & (is_last | exceeds_next))
            if not len(steps.nodes):
                return deepest
            deepest[steps.query_indices] = steps.nodes


def sum_over_clades(
    taxon_probabilities: Columns, reportable_nodes: Indices, parents: Indices
) -> CladeProbabilities:
    """Add each probability to its taxon and to all ancestors below the root.

    Parameters
    ----------
    taxon_probabilities
        The columns `query`, `node` and `probability`.
    reportable_nodes
        For each node, itself or its nearest ancestor of a rank that may be reported.
    parents
        For each node, the nearest such ancestor above it.
    """
    queries, nodes = taxon_probabilities["query"], reportable_nodes[taxon_probabilities["node"]]
    probabilities = taxon_probabilities["probability"]
    levels = [CladeProbabilities(queries[:0], nodes[:0], probabilities[:0])]
    while (is_below_root := (nodes != ROOT) & (probabilities > 0)).any():
        # Summing siblings at each level keeps the levels above it short.
        rows = CladeProbabilities(queries, nodes, probabilities).select(is_below_root)
        levels.append(_sum_duplicates(*rows))
        queries, nodes, probabilities = levels[-1]
        nodes = parents[nodes]
    queries, nodes, totals = _sum_duplicates(*map(np.concatenate, zip(*levels, strict=True)))
    totals = totals.clip(max=1)
    order = np.lexsort((-totals, queries))
    return CladeProbabilities(queries[order], nodes[order], totals[order])


def _sum_duplicates(queries: Indices, nodes: Indices, probabilities: Floats) -> CladeProbabilities:
    queries, nodes, pair_indices = find_unique_pairs(queries, nodes)
    totals = np.bincount(pair_indices, probabilities).astype(np.float64)
    return CladeProbabilities(queries, nodes, totals)
