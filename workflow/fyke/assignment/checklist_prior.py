"""The checklist prior: favours the species of a region's list, with or without barcodes."""

from collections import Counter, defaultdict

import numpy as np
import pandas as pd

from fyke.classifiers.predictions import Predictions, select_rows, update_best_species
from fyke.core.arrays import Indices, expand_ranges
from fyke.core.ranks import MAIN_RANKS
from fyke.reference.checklist import make_name_key, make_species_key
from fyke.reference.names import make_taxon_step
from fyke.reference.taxonomy import ROOT, Taxonomy

# The number of unreferenced species that a taxon is assumed to have, per child in the taxonomy.
UNREFERENCED_PER_CHILD = 0.5


class ChecklistPrior:
    """A checklist mapped on to a model's taxonomy.

    Listed species that the model's taxonomy lacks are grafted on to their deepest known ancestor.
    A placeholder such as `Gobio sp.` has no rank, and so is evidence for its genus only.

    Attributes
    ----------
    taxonomy
        The model's taxonomy, with unchanged node ids, followed by the grafted nodes.
    """

    def __init__(self, checklist: pd.DataFrame, taxonomy: Taxonomy) -> None:
        self._model_taxonomy = taxonomy
        self._nodes_by_name: dict[tuple[str, str], list[int]] = defaultdict(list)
        for node, (rank, name) in enumerate(zip(taxonomy.ranks, taxonomy.names, strict=True)):
            if rank in MAIN_RANKS:
                self._nodes_by_name[rank, make_species_key(name)].append(node)
        self._graft_nodes: dict[tuple[int, str, str], int] = {}
        self._grafts: list[tuple[int, str, str]] = []  # parent, rank and name
        self._species_by_region: dict[str, set[int]] = defaultdict(set)
        for region, *names in sorted(checklist[["region", *MAIN_RANKS]].to_numpy().tolist()):
            self._species_by_region[make_name_key(region)].update(self._add_species(names))
        self.taxonomy = Taxonomy(
            np.array([*taxonomy.parents, *(parent for parent, _, _ in self._grafts)], np.int32),
            [*taxonomy.names, *(name for _, _, name in self._grafts)],
            [*taxonomy.ranks, *(rank for _, rank, _ in self._grafts)],
        )
        self._node_species = self.taxonomy.get_ancestors_at_rank("species")
        self._is_graft = np.arange(len(self.taxonomy)) >= len(taxonomy)
        self._model_ancestors = self.taxonomy.find_marked_ancestors(~self._is_graft)
        child_counts = np.bincount(taxonomy.parents[1:], minlength=len(self.taxonomy))
        self._unreferenced_counts = UNREFERENCED_PER_CHILD * child_counts.clip(min=1)

    def group_by_species_list(
        self, regions: pd.Series[str]
    ) -> list[tuple[Indices | None, Indices]]:
        """Return each distinct species list of `regions` (None for no list), with its rows."""
        groups: dict[tuple[int, ...] | None, list[Indices]] = defaultdict(list)
        for region, rows in regions.groupby(regions).indices.items():
            groups[self._get_species_list(str(region))].append(np.asarray(rows))
        return [
            (None if species is None else np.array(species, np.int64), np.concatenate(rows))
            for species, rows in groups.items()
        ]

    def is_new_record(self, nodes: Indices, listed_species: Indices | None) -> pd.Series[bool]:
        """Mark the `nodes` of a species that is not listed. All are missing if there is no list."""
        if listed_species is None:
            return pd.Series(pd.NA, range(len(nodes)), "boolean")
        is_unlisted = ~np.isin(self._node_species[nodes], [ROOT, *listed_species])
        return pd.Series(is_unlisted, dtype="boolean")

    def reweight_predictions(
        self, predictions: Predictions, listed_species: Indices, unlisted_weight: float
    ) -> Predictions:
        """Apply Bayes' rule with a prior weight of 1 for a listed species.

        The probability of a higher taxon stands for its unreferenced species, and each listed
        species without a barcode receives the probability of one of them. The probability on the
        root does not change.

        Parameters
        ----------
        predictions
            A model's output.
        listed_species
            The nodes of one region's list.
        unlisted_weight
            The prior weight of every other node, above 0 and at most 1.
        """
        rows = predictions.taxon_probabilities
        rows = select_rows(rows, rows["node"] != ROOT)
        row_count = len(rows["node"])
        source_rows, grafted_species = self._find_grafted_species(rows["node"], listed_species)
        weights = np.where(np.isin(self._node_species, listed_species), 1, unlisted_weight)

        weighted = select_rows(rows, np.append(np.arange(row_count), source_rows))
        weighted["probability"][:row_count] *= weights[rows["node"]]
        weighted["probability"][row_count:] /= self._unreferenced_counts[rows["node"][source_rows]]
        weighted["node"][row_count:] = grafted_species
        weighted["inferred"][row_count:] = True

        old_totals, new_totals = (
            np.bincount(table["query"], table["probability"], len(predictions))
            for table in (rows, weighted)
        )
        normalisers = old_totals / np.where(new_totals > 0, new_totals, 1)
        weighted["probability"] *= normalisers[weighted["query"]]
        statistics = update_best_species(predictions.query_statistics, weighted, self.taxonomy)
        return predictions.replace(weighted, statistics)

    def _find_grafted_species(
        self, nodes: Indices, listed_species: Indices
    ) -> tuple[Indices, Indices]:
        """Return each pair of an index into `nodes` and a listed species grafted on that node."""
        species = listed_species[self._is_graft[listed_species]]
        species = species[np.argsort(self._model_ancestors[species], kind="stable")]
        ancestors = self._model_ancestors[species]
        node_indices, species_indices = expand_ranges(
            np.searchsorted(ancestors, nodes), np.searchsorted(ancestors, nodes, "right")
        )
        return node_indices, species[species_indices]

    def _get_species_list(self, region: str) -> tuple[int, ...] | None:
        """Return the species of `region`, or None if it is not covered. No region means all."""
        keys = {"", make_name_key(region)} if region else self._species_by_region.keys()
        lists = [nodes for key, nodes in self._species_by_region.items() if key in keys]
        return tuple(sorted(set().union(*lists))) if lists else None

    def _add_species(self, names: list[str]) -> list[int]:
        """Find or graft a species, given its name at each main rank, and return its nodes.

        There are none if no ancestor is known, and several for homonyms that cannot be resolved.
        """
        steps = [(rank, name) for rank, name in zip(MAIN_RANKS, names, strict=True) if name]
        lineage_keys = {make_species_key(name) for _, name in steps}
        for depth, (rank, name) in reversed(list(enumerate(steps))):
            if homonyms := self._nodes_by_name.get((rank, make_species_key(name))):
                node = self._resolve_homonyms(homonyms, lineage_keys)
                if node == ROOT:
                    return homonyms if rank == "species" else []
                for step in steps[depth + 1 :]:
                    node = self._graft_taxon(node, *make_taxon_step(*step))
                return [node]
        return []

    def _resolve_homonyms(self, nodes: list[int], lineage_keys: set[str]) -> int:
        """Return the node whose lineage has the most of `lineage_keys`, or the root for a tie."""
        if len(nodes) == 1:
            return nodes[0]
        taxonomy = self._model_taxonomy
        match_counts = Counter(
            node
            for node in nodes
            for ancestor in taxonomy.get_path(node)
            if make_species_key(taxonomy.names[ancestor]) in lineage_keys
        )
        (node, highest_count), (_, second_count) = match_counts.most_common(2)
        return node if highest_count > second_count else ROOT

    def _graft_taxon(self, parent: int, rank: str, name: str) -> int:
        key = parent, rank, make_species_key(name)
        if key not in self._graft_nodes:
            self._graft_nodes[key] = len(self._model_taxonomy) + len(self._grafts)
            self._grafts.append((parent, rank, name))
        return self._graft_nodes[key]
