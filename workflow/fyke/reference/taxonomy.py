"""A tree of named taxa, stored as arrays, and its construction from lineages."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations, islice
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from fyke.core.arrays import find_roots
from fyke.core.ranks import MAIN_RANKS

ROOT = 0
NO_RANK = "no rank"
MAX_HOMONYM_COUNT = 20  # a name on more nodes is not merged, since merging is quadratic
KINGDOM_SYNONYMS = {"Animalia": "Metazoa", "Plantae": "Viridiplantae"}

type Taxon = tuple[str, str]  # rank and name
type Lineage = tuple[Taxon, ...]  # from the root's child downwards


def find_marked_ancestors(
    parents: NDArray[np.int32], is_marked: NDArray[np.bool_]
) -> NDArray[np.int32]:
    """Find the closest marked ancestor of each node of a tree, by pointer jumping.

    Parameters
    ----------
    parents
        The parent of each node, of shape (node_count,). The root is its own parent.
    is_marked
        A mask of shape (node_count,).

    Returns
    -------
    NDArray[np.int32]
        The node itself if it is marked, otherwise its closest marked ancestor, otherwise the root.
    """
    return find_roots(np.where(is_marked, np.arange(len(parents), dtype=np.int32), parents))


@dataclass(frozen=True)
class Taxonomy:
    """Taxa numbered in preorder, so that each clade is a contiguous range of nodes.

    Attributes
    ----------
    parents
        The parent of each node, of shape (node_count,). Node 0 is the root and its own parent.
    names, ranks
        The name and the rank of each node.
    """

    parents: NDArray[np.int32]
    names: list[str]
    ranks: list[str]

    @classmethod
    def from_lineages(cls, lineages: Sequence[Lineage]) -> tuple[Self, NDArray[np.int32]]:
        """Return the prefix tree of `lineages`, and the node of each.

        The tree does not depend on their order. Equal names under different ancestors stay
        separate nodes; `join_lineages` merges those that are one taxon.
        """
        parents, taxa = [ROOT], [(NO_RANK, "root")]
        nodes = np.zeros(len(lineages), np.int32)
        path = [ROOT]  # the nodes of the previous lineage
        previous: Lineage = ()
        for index in sorted(range(len(lineages)), key=lineages.__getitem__):
            lineage = lineages[index]
            prefix_length = min(len(lineage), len(previous))
            while lineage[:prefix_length] != previous[:prefix_length]:
                prefix_length -= 1
            del path[prefix_length + 1 :]
            for taxon in lineage[prefix_length:]:
                parents.append(path[-1])
                path.append(len(taxa))
                taxa.append(taxon)
            nodes[index], previous = path[-1], lineage
        names, ranks = [name for _, name in taxa], [rank for rank, _ in taxa]
        return cls(np.array(parents, np.int32), names, ranks), nodes

    @classmethod
    def from_json(cls, stored: dict[str, list[Any]]) -> Self:
        return cls(np.array(stored["parents"], np.int32), stored["names"], stored["ranks"])

    def to_json(self) -> dict[str, list[Any]]:
        return {"parents": self.parents.tolist(), "names": self.names, "ranks": self.ranks}

    def __len__(self) -> int:
        return len(self.names)

    def get_path(self, node: int) -> list[int]:
        """Return the nodes from the root's child down to `node`."""
        path = []
        while node != ROOT:
            path.append(node)
            node = int(self.parents[node])
        return path[::-1]

    def get_lineage(self, node: int) -> Lineage:
        """Return the rank and name of each node on the path to `node`."""
        return tuple((self.ranks[member], self.names[member]) for member in self.get_path(node))

    def format_lineage(self, node: int) -> str:
        """Join the names at the main ranks above `node`, and its own, with semicolons."""
        return self._formatted_lineages[node]

    def find_common_ancestor(self, nodes: Iterable[int]) -> int:
        """Return the lowest common ancestor of `nodes`, which must not be empty."""
        ordered = sorted(nodes)
        first, ancestor = ordered[0], ordered[-1]
        while ancestor > first:
            ancestor = int(self.parents[ancestor])
        return int(ancestor)

    def get_ancestors_at_rank(self, rank: str) -> NDArray[np.int32]:
        """Return for each node itself or its ancestor of `rank`, or the root if it has none."""
        return self.find_marked_ancestors(np.array([own == rank for own in self.ranks]))

    def find_marked_ancestors(self, is_marked: NDArray[np.bool_]) -> NDArray[np.int32]:
        """Return for each node itself or its closest marked ancestor, or else the root."""
        return find_marked_ancestors(self.parents, is_marked)

    @cached_property
    def clade_ends(self) -> NDArray[np.int64]:
        """The clade of each node is `range(node, clade_ends[node])`."""
        ends, parents = list(range(1, len(self) + 1)), self.parents.tolist()
        for node in range(len(ends) - 1, ROOT, -1):
            ends[parents[node]] = max(ends[parents[node]], ends[node])
        return np.array(ends)

    @cached_property
    def _formatted_lineages(self) -> list[str]:
        lineages, prefixes = [""], [""]
        rows = zip(self.parents.tolist(), self.names, self.ranks, strict=True)
        for parent, name, rank in islice(rows, 1, None):
            lineages.append(prefixes[parent] + name)
            prefixes.append(f"{lineages[-1]};" if rank in MAIN_RANKS else prefixes[parent])
        return lineages


def join_lineages(
    lineages: Sequence[Lineage], barcodes: Sequence[str] = ()
) -> tuple[Taxonomy, NDArray[np.int32]]:
    """Build one taxonomy from lineages, some of which omit ranks that others give.

    A genus given with and without its family is one genus. Under two families it is two homonyms,
    unless they share a barcode, which shows that the genus was reclassified.

    Parameters
    ----------
    lineages
        One lineage for each record.
    barcodes
        The barcode of each record. Without them, reclassified taxa are not merged.

    Returns
    -------
    tuple[Taxonomy, NDArray[np.int32]]
        The taxonomy, and the node of each record.
    """
    taxonomy, nodes = Taxonomy.from_lineages(lineages)
    while moves := _find_incomplete_taxa(taxonomy) or _find_reclassified(taxonomy, nodes, barcodes):
        moved_lineages: list[Lineage] = [()]
        for node in range(1, len(taxonomy)):
            taxon = (taxonomy.ranks[node], taxonomy.names[node])
            moved_lineages.append(
                moves.get(node) or (*moved_lineages[taxonomy.parents[node]], taxon)
            )
        used_nodes, inverse = np.unique(nodes, return_inverse=True)
        taxonomy, new_nodes = Taxonomy.from_lineages([moved_lineages[node] for node in used_nodes])
        nodes = new_nodes[inverse]
    return taxonomy, nodes


def _find_incomplete_taxa(taxonomy: Taxonomy) -> dict[int, Lineage]:
    """Map each node to its homonym's lineage, if exactly one is a maximal superset of its own."""
    moves = {}
    for nodes in _group_homonyms(taxonomy):
        taxa = {node: set(taxonomy.get_lineage(node)) for node in nodes}
        maximal = [node for node in nodes if not any(taxa[node] < other for other in taxa.values())]
        for node in nodes:
            targets = [other for other in maximal if taxa[node] < taxa[other]]
            # A name that a malformed lineage repeats must not move into its own clade.
            if len(targets) == 1 and node not in taxonomy.get_path(targets[0]):
                moves[node] = taxonomy.get_lineage(targets[0])
    return moves


def _find_reclassified(
    taxonomy: Taxonomy, record_nodes: NDArray[np.int32], barcodes: Sequence[str]
) -> dict[int, Lineage]:
    """Map each node to the lineage of a homonym that has more records and shares a barcode.

    Families also merge if they share a genus name, since family names are almost never reused.
    """
    groups = _group_homonyms(taxonomy)
    if not groups or not barcodes:
        return {}
    # The records of a node's clade are record_order[starts[node] : stops[node]].
    clade_ends, record_order = taxonomy.clade_ends, np.argsort(record_nodes)
    starts = np.searchsorted(record_nodes[record_order], np.arange(len(taxonomy)))
    stops = np.searchsorted(record_nodes[record_order], clade_ends)
    # Names in different kingdoms follow different nomenclatural codes, and are true homonyms.
    kingdoms = taxonomy.get_ancestors_at_rank("kingdom")

    def are_kingdoms_compatible(*nodes: int) -> bool:
        names = {taxonomy.names[kingdoms[node]] for node in nodes if kingdoms[node] != ROOT}
        return len({KINGDOM_SYNONYMS.get(name, name) for name in names}) < 2

    def collect_members(node: int) -> set[str]:
        members = {barcodes[record] for record in record_order[starts[node] : stops[node]].tolist()}
        clade = range(node, clade_ends[node]) if taxonomy.ranks[node] == "family" else ()
        return members | {taxonomy.names[n] for n in clade if taxonomy.ranks[n] == "genus"}

    def count_records_upwards(node: int) -> list[int]:
        return [stops[n] - starts[n] for n in reversed(taxonomy.get_path(node))]

    # Only the highest rank with a move is returned, since its descendants move with it.
    for rank in MAIN_RANKS:
        moves: dict[int, Lineage] = {}
        for nodes in (nodes for nodes in groups if taxonomy.ranks[nodes[0]] == rank):
            nodes.sort(key=count_records_upwards, reverse=True)
            members = {node: collect_members(node) for node in nodes}
            for target, node in combinations(nodes, 2):
                are_disjoint = node >= clade_ends[target] or target >= clade_ends[node]
                can_move = are_disjoint and not {target, node} & moves.keys()
                is_same_kingdom = are_kingdoms_compatible(target, node)
                if can_move and is_same_kingdom and members[target] & members[node]:
                    moves[node] = taxonomy.get_lineage(target)
        if moves:
            return moves
    return {}


def _group_homonyms(taxonomy: Taxonomy) -> list[list[int]]:
    """Group the nodes of equal rank and name."""
    groups = defaultdict(list)
    internal_nodes = set(taxonomy.parents.tolist())
    for node, (rank, name) in enumerate(zip(taxonomy.ranks, taxonomy.names, strict=True)):
        # An unranked group such as `incertae sedis` counts; a leaf such as `Alba sp.` does not.
        if rank in MAIN_RANKS or (rank == NO_RANK and node in internal_nodes):
            groups[rank, name].append(node)
    return [nodes for nodes in groups.values() if 1 < len(nodes) <= MAX_HOMONYM_COUNT]
