"""Merges a variant of a species name, such as `Rana cf. arvalis`, into that species."""

import re
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from fyke.reference.taxonomy import Taxonomy

SPECIES_NAME = re.compile(
    r"""(?P<genus>[A-Z][a-z]+)\ (?:\(\w+\)\ )?
    (?:(?P<qualifier>cf|aff|nr)\.\ )?
    (?P<epithet>[A-Za-z][a-z-]{2,})(?P<suffix>\ .+)?""",
    re.VERBOSE,
)


def merge_qualified_names(
    taxonomy: Taxonomy, nodes: NDArray[np.int32], barcodes: Sequence[str]
) -> tuple[Taxonomy, NDArray[np.int32]]:
    """Move the records of each variant name to the species of the plain binomial.

    A variant of spelling (a subgenus or a capitalised epithet) always moves. A name with `cf.`
    moves if it shares any barcode with the species. Another qualifier or a suffix asserts a
    difference, so that name moves only if it has no barcode of its own.

    Parameters
    ----------
    taxonomy
        The taxa of the records.
    nodes, barcodes
        The node and the barcode of each record.

    Returns
    -------
    tuple[Taxonomy, NDArray[np.int32]]
        The taxonomy without the merged names, and the node of each record.
    """
    variants = _find_variants(taxonomy)
    if not variants:
        return taxonomy, nodes
    species = taxonomy.get_ancestors_at_rank("species")
    involved = [*variants, *(target for target, _ in variants.values())]
    barcodes_by_species = defaultdict(set)
    for record in np.flatnonzero(np.isin(species[nodes], involved)).tolist():
        barcodes_by_species[int(species[nodes[record]])].add(barcodes[record])
    targets = np.arange(len(taxonomy), dtype=np.int32)
    for node, (target, name) in variants.items():
        own, plain = barcodes_by_species[node], barcodes_by_species[target]
        is_spelling_variant = not (name["qualifier"] or name["suffix"])
        if is_spelling_variant or own <= plain or (name["qualifier"] == "cf" and own & plain):
            targets[node : taxonomy.clade_ends[node]] = target
    used_nodes, inverse = np.unique(targets[nodes], return_inverse=True)
    merged, new_nodes = Taxonomy.from_lineages([taxonomy.get_lineage(node) for node in used_nodes])
    return merged, new_nodes[inverse]


def _find_variants(taxonomy: Taxonomy) -> dict[int, tuple[int, re.Match[str]]]:
    """Map each variant to its parsed name and its binomial's node, unless that has homonyms."""
    nodes_by_name = defaultdict(list)
    for node, (rank, name) in enumerate(zip(taxonomy.ranks, taxonomy.names, strict=True)):
        if rank == "species":
            nodes_by_name[name].append(node)
    variants: dict[int, tuple[int, re.Match[str]]] = {}
    for name, nodes in nodes_by_name.items():
        if match := SPECIES_NAME.fullmatch(name):
            binomial = f"{match['genus']} {match['epithet'].lower()}"
            if binomial != name and len(targets := nodes_by_name.get(binomial, [])) == 1:
                variants |= dict.fromkeys(nodes, (targets[0], match))
    return variants
