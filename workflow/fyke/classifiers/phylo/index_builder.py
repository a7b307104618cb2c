"""Builds the `SpeciesIndex`: joins the reference, the tree and the communities by species name."""

from collections import defaultdict
from collections.abc import Callable, Iterable

import numpy as np

from fyke.classifiers.auxiliary import AuxiliaryData, normalise_species_name
from fyke.classifiers.phylo.grafting import complete_lineages, graft_missing_taxa
from fyke.classifiers.phylo.species_index import SpeciesIndex
from fyke.core.arrays import compute_offsets
from fyke.core.errors import DataError
from fyke.reference.barcodes import Reference
from fyke.reference.dereplication import DereplicatedReference
from fyke.reference.taxonomy import ROOT, Lineage, join_lineages

MAX_BARCODES = 100_000


def build_species_index(reference: Reference, data: AuxiliaryData) -> SpeciesIndex:
    """Index the species of the reference and of the tree, or of the communities without a tree.

    Raises
    ------
    DataError
        If the reference has over MAX_BARCODES barcodes or under two species, or if the tree or the
        communities share no species with it.
    """
    record_species = reference.taxonomy.get_ancestors_at_rank("species")[reference.taxa]
    record_taxa = np.where(record_species == ROOT, reference.taxa, record_species)
    barcodes = DereplicatedReference.from_records(
        reference.sequences, record_taxa, reference.taxonomy
    )
    _check_reference_size(len(barcodes.sequences), len(set(record_species.tolist()) - {ROOT}))

    # Collect a lineage for each referenced taxon, then for each species without a record.
    referenced_taxa, record_lineages = np.unique(record_taxa, return_inverse=True)
    lineages = [reference.taxonomy.get_lineage(taxon) for taxon in referenced_taxa.tolist()]
    referenced_names = {
        index: lineage[-1][1]
        for index, lineage in enumerate(lineages)
        if "species" in dict(lineage)
    }
    lineages_by_name = _index_by_species_name(referenced_names)
    tips_by_name = _index_by_species_name(data.tip_names)
    surveyed_names = {raw: normalise_species_name(raw) for raw in data.get_surveyed_names()}
    if data.tip_names and not lineages_by_name.keys() & tips_by_name.keys():
        raise _make_mismatch_error("tree", data.tip_names.values(), referenced_names.values())
    if surveyed_names and not lineages_by_name.keys() & surveyed_names.values():
        raise _make_mismatch_error("communities", surveyed_names, referenced_names.values())
    unbarcoded_names = sorted(
        set(tips_by_name or surveyed_names.values()) - {"", *lineages_by_name}
    )
    lineages_by_name |= {name: index for index, name in enumerate(unbarcoded_names, len(lineages))}
    lineages += _infer_lineages(unbarcoded_names, lineages, data.find_lineages)
    tips_by_lineage = {lineages_by_name[name]: tip for name, tip in tips_by_name.items()}
    taxonomy, lineage_taxa = join_lineages(complete_lineages(data.tree, tips_by_lineage, lineages))

    # Each distinct taxon of those lineages is a leaf.
    leaf_taxa, lineage_leaves = np.unique(lineage_taxa, return_inverse=True)
    tips_by_leaf = {int(lineage_leaves[index]): tip for index, tip in tips_by_lineage.items()}
    tree, leaf_tips = graft_missing_taxa(data.tree, tips_by_leaf, taxonomy, leaf_taxa)
    leaves_by_raw_name = {
        raw: int(lineage_leaves[lineages_by_name[name]])
        for raw, name in surveyed_names.items()
        if name in lineages_by_name
    }
    all_sites = (
        sorted({leaves_by_raw_name[raw] for raw in raw_names if raw in leaves_by_raw_name})
        for raw_names in data.communities.values()
    )
    sites = sorted(leaves for leaves in all_sites if len(leaves) > 1)
    record_barcodes = barcodes.find_barcodes(reference.sequences)
    record_leaves = lineage_leaves[record_lineages]
    record_order = np.lexsort((record_barcodes, record_leaves))
    return SpeciesIndex(
        taxonomy=taxonomy,
        tree=tree,
        barcodes=barcodes.sequences,
        tips=leaf_tips,
        taxa=leaf_taxa,
        record_barcodes=record_barcodes[record_order].astype(np.int32),
        record_leaves=record_leaves[record_order].astype(np.int32),
        site_offsets=compute_offsets(map(len, sites)).astype(np.int32),
        site_leaves=np.array([leaf for leaves in sites for leaf in leaves], np.int32),
    )


def _index_by_species_name(raw_names: dict[int, str]) -> dict[str, int]:
    """Map normalised names to keys. The shortest spelling wins: the species over a subspecies."""
    longest_first = sorted(raw_names.items(), key=lambda item: -len(item[1]))
    return {name: key for key, raw in longest_first if (name := normalise_species_name(raw))}


def _infer_lineages(
    names: list[str], known_lineages: list[Lineage], find_lineages: Callable[[str], list[Lineage]]
) -> list[Lineage]:
    """Return a lineage for each species that has no record.

    The first unambiguous source is used: the species in the taxonomy, its genus in
    `known_lineages`, or its genus in the taxonomy. Otherwise the lineage starts at the genus.
    """
    genus_lineages: dict[str, set[Lineage]] = defaultdict(set)
    for lineage in known_lineages:
        for depth, (rank, name) in enumerate(lineage, 1):
            if rank == "genus":
                genus_lineages[name].add(lineage[:depth])
    inferred = []
    for name in names:
        genus, suffix = name.split()[0], (("species", name),)
        sources = (
            [lineage for lineage in find_lineages(name) if lineage[-1:] == suffix],
            [lineage + suffix for lineage in genus_lineages.get(genus, ())],
            [lineage + suffix for lineage in find_lineages(genus) if lineage[-1][0] == "genus"],
        )
        fallback = (("genus", genus), *suffix)
        inferred.append(next((matches[0] for matches in sources if len(matches) == 1), fallback))
    return inferred


def _check_reference_size(barcode_count: int, species_count: int) -> None:
    if barcode_count > MAX_BARCODES:
        raise DataError(
            f"The reference has {barcode_count:,} distinct barcodes, and phylo accepts at most "
            f"{MAX_BARCODES:,}. Restrict the reference to the group that the tree covers."
        )
    if species_count < 2:
        raise DataError(f"phylo needs a reference with 2 or more species, not {species_count}.")


def _make_mismatch_error(
    source: str, names: Iterable[str], referenced_names: Iterable[str]
) -> DataError:
    return DataError(
        f"No species of the {source} is in the reference: it has names such as '{min(names)}', and "
        f"the reference such as '{min(referenced_names)}'. Write both as 'Genus species'."
    )
