"""The tree, communities and taxonomy that some methods read beside the reference."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol, Self, cast

import numpy as np
from numpy.typing import NDArray

from fyke.classifiers.model import AuxiliaryInputs, MethodModule, ModelState, TrainingContext
from fyke.classifiers.registry import METHODS
from fyke.reference.barcodes import Reference
from fyke.reference.checklist import extract_binomial
from fyke.reference.communities import Communities, read_communities
from fyke.reference.lineages import TaxonomyLookup, read_lookup
from fyke.reference.names import build_ranked_lineage, normalise_name
from fyke.reference.taxonomy import NO_RANK, ROOT, Lineage, Taxonomy
from fyke.reference.tree import Tree, read_tree

GROUP_RANKS = ("genus", "family", "order")
EMPTY_TREE = Tree(np.zeros(1, np.int32), np.zeros(1))


@dataclass(frozen=True)
class AuxiliaryData:
    """The parsed contents of `AuxiliaryInputs`, with each synonym replaced by its accepted name.

    Attributes
    ----------
    tree
        The phylogeny, or a single root node if none was given.
    tip_names
        The name of each tip, by its node in `tree`.
    communities
        The species names of each site.
    find_lineages
        Returns the lineages that the taxonomy has for a taxon name.
    """

    tree: Tree = EMPTY_TREE
    tip_names: dict[int, str] = field(default_factory=dict)
    communities: Communities = field(default_factory=dict)
    find_lineages: Callable[[str], list[Lineage]] = lambda _: []

    @classmethod
    def read(cls, inputs: AuxiliaryInputs) -> Self:
        tree, tip_names = read_tree(inputs.tree) if inputs.tree else (EMPTY_TREE, {})
        communities = read_communities(inputs.communities) if inputs.communities else {}
        lookup = read_lookup(inputs.taxonomy) if inputs.taxonomy else TaxonomyLookup(set())
        if synonyms := lookup.list_synonyms():
            names = set(tip_names.values()).union(*communities.values())
            accepted = {name: synonyms.get(normalise_species_name(name), name) for name in names}
            tip_names = {node: accepted[name] for node, name in tip_names.items()}
            communities = {
                site: sorted({accepted[name] for name in species})
                for site, species in communities.items()
            }
        return cls(tree, tip_names, communities, lookup.find_by_name)

    def get_surveyed_names(self) -> set[str]:
        """Return the names that occur in any community."""
        return {name for names in self.communities.values() for name in names}


class SpeciesEmbedding(NamedTuple):
    """One row per species of the tree and the reference, in taxonomic order."""

    species: NDArray[np.str_]
    orders: NDArray[np.str_]
    is_barcoded: NDArray[np.bool_]
    vectors: NDArray[np.float32]  # unit vectors, of shape (species_count, dimension_count)


class ZeroShotModule(MethodModule, Protocol):
    """The module of a method with `uses_auxiliary_inputs`, which can name unbarcoded species."""

    def fit_with_data(
        self, reference: Reference, data: AuxiliaryData, settings: Any, context: TrainingContext
    ) -> ModelState:
        """Like `fit`, with `data` in place of the files of `context.auxiliary_inputs`."""
        ...

    def embed_species(
        self, reference: Reference, data: AuxiliaryData, settings: Any, context: TrainingContext
    ) -> SpeciesEmbedding:
        """Fit vectors whose cosine distances reproduce the distances in the tree."""
        ...


def import_zero_shot_module(method: str) -> ZeroShotModule:
    return cast(ZeroShotModule, METHODS[method].import_module())


def normalise_species_name(name: str) -> str:
    """Return the binomial by which `name` is matched, or "" if it does not name a species.

    A subgenus is dropped, as is any subspecies, authority or accession after the epithet.
    """
    names_by_rank = dict(build_ranked_lineage([("species", normalise_name(name).capitalize())]))
    return extract_binomial(names_by_rank.get("species", "")) if "genus" in names_by_rank else ""


def get_rank_groups(taxonomy: Taxonomy) -> NDArray[np.int32]:
    """Return each node's ancestor at each of `GROUP_RANKS`, of shape (rank_count, node_count).

    Where a lineage lacks a rank, the result is the unranked taxon at that position (such as
    `incertae sedis`) if there is one, and otherwise the group of the rank below.
    """
    is_unranked = np.array([rank == NO_RANK for rank in taxonomy.ranks])
    lower_groups, groups = np.arange(len(taxonomy), dtype=np.int32), []
    for rank in GROUP_RANKS:
        parents, ancestors = taxonomy.parents[lower_groups], taxonomy.get_ancestors_at_rank(rank)
        fallbacks = np.where(is_unranked[parents] & (parents != ROOT), parents, lower_groups)
        lower_groups = np.where(ancestors == ROOT, fallbacks, ancestors)
        groups.append(lower_groups)
    return np.stack(groups)
