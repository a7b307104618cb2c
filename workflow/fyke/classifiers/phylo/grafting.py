"""Completes the tree from the taxonomy, and the taxonomy from the tree."""

import numpy as np
from numpy.typing import NDArray

from fyke.reference.taxonomy import ROOT, Lineage, Taxonomy
from fyke.reference.tree import Tree

# The age of a higher taxon that the tree lacks, as a fraction of the age of its parent clade.
GRAFTED_AGE_FRACTION = 0.4


def graft_missing_taxa(
    tree: Tree, tips_by_leaf: dict[int, int], taxonomy: Taxonomy, leaf_taxa: NDArray[np.int32]
) -> tuple[Tree, NDArray[np.int32]]:
    """Add a tip for each leaf that has none, in the smallest clade with all its nearest relatives.

    Parameters
    ----------
    tree
        A phylogeny with its nodes in preorder.
    tips_by_leaf
        The tip of each leaf that `tree` already contains.
    leaf_taxa
        Each leaf's node in `taxonomy`, of shape (leaf_count,).

    Returns
    -------
    tree
        The phylogeny with the new nodes appended.
    tips
        Each leaf's node in it, of shape (leaf_count,).
    """
    tips = np.array(list(tips_by_leaf.values()), np.int32)
    tip_counts = tree.count_in_clades(tips).clip(min=1)
    mean_tip_depths = tree.sum_over_clades(tips, tree.depths[tips]) / tip_counts
    ages = (mean_tip_depths - tree.depths).tolist()
    ages[0] = ages[0] or 1
    parents, lengths = tree.parents.tolist(), tree.lengths.tolist()
    tips_by_taxon = {int(leaf_taxa[leaf]): tip for leaf, tip in tips_by_leaf.items()}
    existing_tips = set(tips_by_leaf.values())
    # Nothing is attached below a tip, so the clade of a taxon with one tip is that tip's parent.
    clades = {
        taxon: parents[node] if node in existing_tips else node
        for taxon, node in _find_common_ancestors(tree, tips_by_taxon, taxonomy).items()
    }
    clades.setdefault(ROOT, 0)

    def add_node(parent: int, age: float) -> int:
        parents.append(parent)
        lengths.append(max(ages[parent] - age, 0))
        ages.append(age)
        return len(parents) - 1

    def add_tip(taxon: int) -> int:
        node = clades[ROOT]
        for ancestor in taxonomy.get_path(taxon):
            if ancestor not in clades and (ancestor != taxon or taxonomy.ranks[taxon] != "species"):
                clades[ancestor] = add_node(node, ages[node] * GRAFTED_AGE_FRACTION)
            node = clades.get(ancestor, node)
        return add_node(node, 0)

    leaf_tips = [
        tips_by_leaf.get(leaf) or add_tip(taxon) for leaf, taxon in enumerate(leaf_taxa.tolist())
    ]
    return Tree(np.array(parents, np.int32), np.array(lengths)), np.array(leaf_tips, np.int32)


def _find_common_ancestors(
    tree: Tree, tips_by_taxon: dict[int, int], taxonomy: Taxonomy
) -> dict[int, int]:
    """Return the most recent common ancestor of the tips of each taxon that has any."""
    tip_ranges = {taxon: (tip, tip) for taxon, tip in tips_by_taxon.items()}
    for taxon in range(len(taxonomy) - 1, 0, -1):
        if taxon in tip_ranges:
            parent = int(taxonomy.parents[taxon])
            endpoints = tip_ranges[taxon] + tip_ranges.get(parent, ())
            tip_ranges[parent] = min(endpoints), max(endpoints)
    # In preorder a clade is a contiguous range, so the smallest parent in a range is its ancestor.
    return {
        taxon: int(tree.parents[first + 1 : last + 1].min(initial=first))
        for taxon, (first, last) in tip_ranges.items()
    }


def complete_lineages(tree: Tree, tips: dict[int, int], lineages: list[Lineage]) -> list[Lineage]:
    """Prefix each lineage that starts at its genus with the higher taxa that the tree implies.

    A genus gets the higher taxa of the smallest clade around it that has classified tips in two
    branches. Being only the sister of a classified clade implies nothing.

    Parameters
    ----------
    tips
        The node in `tree` of each lineage that has one, by its index in `lineages`.
    """
    parents = tree.parents.tolist()
    # By node, the taxa above genus that all classified tips of its clade have in common.
    common_taxa: dict[int, Lineage] = {}
    for index, node in tips.items():
        ranks = [rank for rank, _ in lineages[index]]
        if higher_taxa := lineages[index][: ranks.index("genus") if "genus" in ranks else -1]:
            common_taxa[node] = higher_taxa
    classified_forks = set()
    for node in range(len(tree) - 1, 0, -1):
        if node in common_taxa:
            parent, taxa = parents[node], common_taxa[node]
            if parent in common_taxa:
                classified_forks.add(parent)
            common_taxa[parent] = _find_common_prefix(taxa, common_taxa.get(parent, taxa))
    implied_taxa: list[Lineage] = []  # by node
    for node, parent in enumerate(parents):
        inherited_taxa = implied_taxa[parent] if node else ()
        implied_taxa.append(common_taxa[node] if node in classified_forks else inherited_taxa)
    prefixes: dict[tuple[str, str], Lineage] = {}  # by ("genus", name)
    for index, node in tips.items():
        if (genus := lineages[index][0])[0] == "genus":
            taxa = implied_taxa[node]
            prefixes[genus] = _find_common_prefix(taxa, prefixes.get(genus, taxa))
    return [prefixes.get(lineage[0], ()) + lineage if lineage else () for lineage in lineages]


def _find_common_prefix(first: Lineage, second: Lineage) -> Lineage:
    while first != second[: len(first)]:
        first = first[:-1]
    return first
