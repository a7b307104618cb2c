"""What a classifier returns: probabilities on the taxonomy, and statistics of each query."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fyke.core.arrays import (
    Floats,
    Indices,
    compute_offsets,
    expand_ranges,
    find_unique_pairs,
    is_run_start,
)
from fyke.reference.taxonomy import ROOT, Taxonomy
from fyke.sequence.orientation import Orientation, orient_sequences

Columns = dict[str, NDArray[Any]]
Schema = dict[str, tuple[type, Any]]  # each column's type and default, which is None if required

PROBABILITY_SCHEMA: Schema = {
    "query": (np.int64, None),  # a row of the query statistics
    "node": (np.int64, None),  # a higher taxon stands for its members that the reference lacks
    "probability": (np.float64, None),  # what a query's rows leave of 1 belongs to the root
    "inferred": (np.bool_, False),  # the node is a species without a barcode
}
STATISTICS_SCHEMA: Schema = {
    "best_species": (np.int64, None),  # a node, or the root for none
    "best_probability": (np.float64, np.nan),
    "identity": (np.float64, None),  # to the nearest barcode
    "candidates": (object, ""),  # from `list_candidates`
    "novel": (np.bool_, False),  # the query is of no species that has a barcode
    "sole_match": (np.bool_, False),  # the query equals a barcode of `best_species` and no other
    "in_company": (np.bool_, False),  # its probabilities were rescored by co-occurrence
}
MIN_CANDIDATE_PROBABILITY = 0.05
PROBABILITY_TOLERANCE = 1e-6  # networks sum their probabilities in single precision


class Predictions:
    """The output of a classifier for a list of queries, as two tables of NumPy columns.

    Parameters
    ----------
    taxon_probabilities
        The columns of `PROBABILITY_SCHEMA`, with a row per pair of a query and a node. Further
        columns are stored with them, for the method's own use.
    query_statistics
        The columns of `STATISTICS_SCHEMA`, with a row per query, and the method's own columns.
        In both tables, an omitted column is filled with its default.
    has_probabilities
        False for a method whose answer is a single node with the weight 1. Its tables report no
        confidence or novelty, and no checklist reweights it.
    reported_columns
        The statistics that follow `identity` in the assignment tables. By default they are the
        method's own columns.
    """

    def __init__(
        self,
        taxon_probabilities: Mapping[str, ArrayLike],
        query_statistics: Mapping[str, ArrayLike],
        has_probabilities: bool = True,
        reported_columns: Sequence[str] | None = None,
    ) -> None:
        self.taxon_probabilities = _apply_schema(taxon_probabilities, PROBABILITY_SCHEMA)
        self.query_statistics = _apply_schema(query_statistics, STATISTICS_SCHEMA)
        self.has_probabilities = has_probabilities
        if reported_columns is None:
            reported_columns = list(self.query_statistics)[len(STATISTICS_SCHEMA) :]
        self.reported_columns = tuple(reported_columns)

    def __len__(self) -> int:
        return len(self.query_statistics["identity"])

    @staticmethod
    def concatenate(parts: Sequence[Predictions]) -> Predictions:
        """Join the queries of one or more `parts` of the same method, in order."""
        probabilities = _concatenate_columns([part.taxon_probabilities for part in parts])
        first_queries = compute_offsets(map(len, parts))[:-1]
        row_counts = [len(part.taxon_probabilities["query"]) for part in parts]
        probabilities["query"] += np.repeat(first_queries, row_counts)
        statistics = _concatenate_columns([part.query_statistics for part in parts])
        return parts[0].replace(probabilities, statistics)

    def replace(self, taxon_probabilities: Columns, query_statistics: Columns) -> Predictions:
        """Return predictions of the same method with other tables."""
        return Predictions(
            taxon_probabilities, query_statistics, self.has_probabilities, self.reported_columns
        )

    def take(self, query_indices: Indices) -> Predictions:
        """Select queries, which may repeat. The result's probabilities are sorted by query."""
        queries = self.taxon_probabilities["query"]
        offsets = compute_offsets(np.bincount(queries, minlength=len(self)))
        new_queries, rows = expand_ranges(offsets[query_indices], offsets[query_indices + 1])
        rows = np.argsort(queries, kind="stable")[rows]
        return self.replace(
            select_rows(self.taxon_probabilities, rows) | {"query": new_queries},
            select_rows(self.query_statistics, query_indices),
        )


def select_rows(columns: Columns, rows: Indices | NDArray[np.bool_]) -> Columns:
    return {name: column[rows] for name, column in columns.items()}


def find_best_rows(query_indices: Indices, *keys: NDArray[Any]) -> Indices:
    """Return the row of each query whose `keys` are lowest, the first among equals."""
    order = np.lexsort((*reversed(keys), query_indices))
    return np.asarray(order[is_run_start(query_indices[order])])


def predict_on_both_strands(
    sequences: Sequence[str], predict: Callable[[list[str]], Predictions]
) -> tuple[Predictions, Orientation[Predictions]]:
    """Call `predict` through `orient_sequences`, and keep each query's chosen strand."""
    orientation = orient_sequences(
        sequences, predict, lambda predictions: predictions.query_statistics["identity"]
    )
    if not orientation.is_reversed.any():
        return orientation.results[0], orientation
    return Predictions.concatenate(orientation.results).take(orientation.rows), orientation


def list_candidates(
    taxonomy: Taxonomy,
    query_count: int,
    query_indices: Indices,
    nodes: NDArray[np.integer[Any]],
    probabilities: Floats | float = 0,
    is_match: NDArray[np.bool_] | bool = False,
) -> NDArray[np.object_]:
    """Build the column `candidates`: the species that each query may be, even if there is one.

    A species is a candidate if it has `MIN_CANDIDATE_PROBABILITY`, or if it is a match.

    Parameters
    ----------
    taxonomy
        The tree of `nodes`.
    query_count
        The number of queries.
    query_indices, nodes, probabilities
        Rows of shape (row_count,), in any order. A subspecies counts for its species, and rows
        above species rank are ignored.
    is_match
        Marks the rows whose barcode the method cannot tell from the query's best match.

    Returns
    -------
    numpy.ndarray
        For each query, the names in alphabetical order, joined by semicolons.
    """
    species = taxonomy.get_ancestors_at_rank("species")[nodes]
    queries, species, pair_indices = find_unique_pairs(query_indices, species)
    totals = np.bincount(
        pair_indices, np.broadcast_to(np.where(is_match, 1, probabilities), len(nodes))
    )
    is_listed = (totals >= MIN_CANDIDATE_PROBABILITY) & (species != ROOT)
    names: list[list[str]] = [[] for _ in range(query_count)]
    for query, node in zip(queries[is_listed].tolist(), species[is_listed].tolist(), strict=True):
        names[query].append(taxonomy.names[node])
    return np.array([join_names(query_names) for query_names in names], object)


def update_best_species(statistics: Columns, probabilities: Columns, taxonomy: Taxonomy) -> Columns:
    """Return the query `statistics` that follow from new taxon `probabilities`.

    `best_species` changes only to a more probable species, which is then no `sole_match`.
    `candidates` gains the newly probable species and loses none. A query that has no probability
    on a species keeps its statistics.
    """
    node_species = taxonomy.get_ancestors_at_rank("species")
    is_species = (node_species[probabilities["node"]] != ROOT) & (probabilities["probability"] > 0)
    rows = select_rows(probabilities, is_species)
    queries, species, pair_indices = find_unique_pairs(rows["query"], node_species[rows["node"]])
    totals = np.bincount(pair_indices, rows["probability"]).clip(max=1)

    best_pairs = find_best_rows(queries, -totals)
    best_probability = statistics["best_probability"].copy()
    best_probability[queries[best_pairs]] = totals[best_pairs]

    was_best = species == node_species[statistics["best_species"]][queries]
    stays_best = was_best & (totals >= best_probability[queries] - PROBABILITY_TOLERANCE)
    changed_pairs = best_pairs[~np.isin(queries[best_pairs], queries[stays_best])]
    best_species, sole_match = statistics["best_species"].copy(), statistics["sole_match"].copy()
    best_species[queries[changed_pairs]] = species[changed_pairs]
    sole_match[queries[changed_pairs]] = False

    candidates = statistics["candidates"].copy()
    additions = list_candidates(taxonomy, len(candidates), queries, species, totals)
    for query in np.flatnonzero((additions != "") & (additions != candidates)).tolist():
        candidates[query] = join_names(f"{candidates[query]};{additions[query]}".split(";"))
    return statistics | {
        "best_species": best_species,
        "best_probability": best_probability,
        "sole_match": sole_match,
        "candidates": candidates,
    }


def join_names(names: list[str]) -> str:
    return ";".join(sorted(set(names) - {""}))


def _apply_schema(columns: Mapping[str, ArrayLike], schema: Schema) -> Columns:
    """Return the columns of `schema` in its types and order, followed by the others."""
    remaining = {name: np.asarray(column) for name, column in columns.items()}
    row_count = len(remaining[next(iter(schema))])
    conforming: Columns = {
        name: remaining.pop(name).astype(dtype, copy=False)
        if name in remaining or default is None
        else np.full(row_count, default, dtype)
        for name, (dtype, default) in schema.items()
    }
    return conforming | remaining


def _concatenate_columns(tables: Sequence[Columns]) -> Columns:
    return {name: np.concatenate([table[name] for table in tables]) for name in tables[0]}


EMPTY_PREDICTIONS = Predictions(
    {"query": [], "node": [], "probability": []},
    {"best_species": [], "identity": []},
    has_probabilities=False,
)
