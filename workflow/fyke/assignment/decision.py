"""The decision step: from any method's predictions to the deepest taxon that they support."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from fyke.assignment.clades import sum_over_clades
from fyke.classifiers.predictions import PROBABILITY_TOLERANCE, Predictions
from fyke.classifiers.settings import MethodSettings
from fyke.core.arrays import Floats, Indices
from fyke.core.arrow import convert_to_arrow
from fyke.core.ranks import MAIN_RANKS, UNKNOWN
from fyke.reference.taxonomy import ROOT, Taxonomy

if TYPE_CHECKING:  # the rule `assign` does not need pandas
    import pandas as pd

HIGHER_RANKS = MAIN_RANKS[-2::-1]  # from genus upwards
FAMILY_RANKS = ("family", "subfamily", "tribe", "subtribe")
REPORTABLE_RANKS = {
    *MAIN_RANKS,
    *FAMILY_RANKS,
    *("subphylum", "superclass", "subclass", "infraclass"),
    *("superorder", "suborder", "infraorder", "superfamily"),
}
CLOSE_IDENTITY = 0.97  # from which `close_threshold` applies


def assign_taxonomy(
    ids: Sequence[str],
    predictions: Predictions,
    taxonomy: Taxonomy,
    settings: MethodSettings,
    threshold: float,
) -> pd.DataFrame:
    """Assign each query to a taxon, independently of its samples.

    Parameters
    ----------
    ids
        The id of each query of `predictions`.
    predictions, taxonomy
        A model's output, and the tree that its nodes refer to.
    settings
        The method's thresholds and identity floors.
    threshold
        The value of `settings.threshold`, from `Manifest.get_threshold`.

    Returns
    -------
    pandas.DataFrame
        The table of `Decision.build_columns`.
    """
    decision = Decision(predictions, taxonomy, settings)
    return decision.build_table(ids, decision.choose_taxa(threshold))


class Decision:
    """Applies a method's thresholds and identity floors to its predictions."""

    def __init__(
        self, predictions: Predictions, taxonomy: Taxonomy, settings: MethodSettings
    ) -> None:
        self.predictions, self.taxonomy, self.settings = predictions, taxonomy, settings
        is_reportable = [settings.every_rank or rank in REPORTABLE_RANKS for rank in taxonomy.ranks]
        reportable_nodes = taxonomy.find_marked_ancestors(np.array(is_reportable)).astype(np.int64)
        self.parents = reportable_nodes[taxonomy.parents]
        probabilities = predictions.taxon_probabilities
        self.clades = sum_over_clades(probabilities, reportable_nodes, self.parents)
        self._is_inferred = np.zeros(len(taxonomy), bool)
        self._is_inferred[probabilities["node"][probabilities["inferred"]]] = True

    def choose_taxa(self, threshold: float, max_threshold: float = 1) -> Indices:
        """Return each query's deepest taxon that passes, or the root.

        Parameters
        ----------
        threshold
            The probability that a taxon needs, where no conditional threshold applies.
        max_threshold
            An upper limit on every threshold.
        """
        thresholds = self._get_thresholds(threshold).clip(max=max_threshold)
        is_probable = self.clades.probabilities >= thresholds - PROBABILITY_TOLERANCE
        passing = self.clades.select(is_probable & self._is_allowed())
        return passing.find_deepest(self.parents, len(self.predictions))

    def build_table(self, ids: Sequence[str], nodes: Indices) -> pd.DataFrame:
        """Return the result of `build_columns` as a data frame."""
        table: pd.DataFrame = pa.table(self.build_columns(ids, nodes)).to_pandas()
        return table.astype({"novel": "boolean", "inferred": "boolean"})

    def build_columns(self, ids: Sequence[str], nodes: Indices) -> dict[str, pa.Array]:
        """Build the assignment table of the queries, given the id and chosen taxon of each.

        It has the columns of `ASSIGNMENTS`, `identity`, the method's reported columns and, if the
        method has probabilities, the most probable taxon of each higher rank.
        """
        taxonomy, statistics = self.taxonomy, self.predictions.query_statistics
        ranks = np.array(["", *taxonomy.ranks[1:]], object)
        names = np.array(["", *taxonomy.names[1:]], object)
        node_species = taxonomy.get_ancestors_at_rank("species")
        species, best_species = node_species[nodes], node_species[statistics["best_species"]]
        columns = {
            "id": np.array(ids, object),
            "taxon": np.where(nodes == ROOT, UNKNOWN, names[nodes]),
            "rank": ranks[nodes],
            "lineage": np.array([taxonomy.format_lineage(node) for node in nodes.tolist()], object),
            "confidence": self.clades.get_probabilities(nodes),
            "best_species": names[best_species],
            "best_probability": statistics["best_probability"],
            "novel": statistics["novel"]
            | (statistics["identity"] < self.settings.species_identity),
            "inferred": self._is_inferred[np.where(species == ROOT, best_species, species)],
            "candidates": statistics["candidates"],
            **{rank: names[taxonomy.get_ancestors_at_rank(rank)[nodes]] for rank in MAIN_RANKS},
            **{name: statistics[name] for name in ("identity", *self.predictions.reported_columns)},
        }
        null_masks = {}
        if self.predictions.has_probabilities:
            for rank in [rank for rank in HIGHER_RANKS if rank in taxonomy.ranks]:
                best_nodes, probabilities = self.clades.find_most_probable(ranks == rank, len(ids))
                columns[f"best_{rank}"] = names[best_nodes]
                columns[f"{rank}_probability"] = probabilities
        else:
            null_masks = dict.fromkeys(("confidence", "novel"), np.ones(len(ids), bool))
        return {name: convert_to_arrow(columns[name], null_masks.get(name)) for name in columns}

    def _get_thresholds(self, threshold: float) -> Floats:
        """Return the probability that each row of `clades` needs."""
        statistics, (queries, nodes, _) = self.predictions.query_statistics, self.clades
        conditional = self.settings.get_conditional_thresholds()
        is_species = self._is_within("species")[nodes]
        thresholds = np.full(len(nodes), threshold, np.float64)
        for value, applies in (  # a later one overrides an earlier one
            (conditional.close, ~is_species & (statistics["identity"] >= CLOSE_IDENTITY)[queries]),
            (conditional.cooccurrence, is_species & statistics["in_company"][queries]),
            (conditional.sole_match, statistics["sole_match"][queries]),
        ):
            if value is not None:
                thresholds[applies] = value
        return thresholds

    def _is_allowed(self) -> NDArray[np.bool_]:
        """Mark the rows of `clades` that the query's identity and novelty permit."""
        statistics, (queries, nodes, _) = self.predictions.query_statistics, self.clades
        settings, is_species = self.settings, self._is_within("species")
        min_identities = np.select(
            [is_species, self._is_within("genus"), self._is_within(*FAMILY_RANKS)],
            [settings.species_identity, settings.genus_identity, settings.family_identity],
        ).clip(min=settings.any_identity)
        is_barcoded_species = is_species & ~self._is_inferred
        return np.asarray(
            (statistics["identity"][queries] >= min_identities[nodes])
            & ~(statistics["novel"][queries] & is_barcoded_species[nodes])
        )

    def _is_within(self, *ranks: str) -> NDArray[np.bool_]:
        """Mark the nodes that are, or descend from, a taxon of one of `ranks`."""
        has_rank = np.array([rank in ranks for rank in self.taxonomy.ranks])
        return np.asarray(self.taxonomy.find_marked_ancestors(has_rank) != ROOT)
