"""Every species that phylo can assign, with its tip in the tree, its barcodes and its sites."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from fyke.classifiers.auxiliary import get_rank_groups
from fyke.classifiers.model import Arrays
from fyke.core.arrays import Mask
from fyke.reference.dereplication import DereplicatedReference
from fyke.reference.taxonomy import ROOT, Taxonomy
from fyke.reference.tree import Tree

Ids = NDArray[np.int32]
Floats32 = NDArray[np.float32]

# The array fields of `SpeciesIndex`, by their names in a model file.
STORED_FIELDS = {"site_bounds": "site_offsets"} | {
    name: name for name in ("tips", "taxa", "record_barcodes", "record_leaves", "site_leaves")
}


class CandidateProbabilities(NamedTuple):
    """Taxa and their probabilities, each of shape (query_count, candidate_count).

    Rows are padded with the root at probability 0.
    """

    taxa: Ids
    probabilities: NDArray[np.float64]

    def select_rows(self, rows: NDArray[np.int64]) -> CandidateProbabilities:
        return CandidateProbabilities(self.taxa[rows], self.probabilities[rows])


@dataclass(frozen=True)
class SpeciesIndex:
    """The reference, the tree and the communities, joined by leaf.

    A *leaf* is a species, or the set of records of a higher taxon that are not identified to
    species. Leaves are numbered in taxonomic order. A *node* is a node of the phylogeny, and a
    *taxon* is a node of the taxonomy.

    Attributes
    ----------
    barcodes
        The distinct reference sequences, sorted.
    tips, taxa
        Each leaf's node in `tree` and in `taxonomy`, of shape (leaf_count,).
    record_barcodes, record_leaves
        Each reference record's barcode and leaf, of shape (record_count,), sorted by leaf.
    site_offsets, site_leaves
        The leaves of site i are `site_leaves[site_offsets[i]:site_offsets[i + 1]]`.
    """

    taxonomy: Taxonomy
    tree: Tree
    barcodes: list[str]
    tips: Ids
    taxa: Ids
    record_barcodes: Ids
    record_leaves: Ids
    site_offsets: Ids
    site_leaves: Ids

    @classmethod
    def from_arrays(cls, taxonomy: Taxonomy, arrays: Arrays) -> Self:
        tree = Tree(arrays["tree.parents"], arrays["tree.lengths"])
        barcodes = arrays["barcodes"].tobytes().decode().split()
        fields = {field: arrays[name] for name, field in STORED_FIELDS.items()}
        return cls(taxonomy, tree, barcodes, **fields)

    def to_arrays(self) -> Arrays:
        return {
            "tree.parents": self.tree.parents,
            "tree.lengths": self.tree.lengths,
            "barcodes": np.frombuffer(" ".join(self.barcodes).encode(), np.uint8),
            **{name: getattr(self, field) for name, field in STORED_FIELDS.items()},
        }

    @property
    def leaf_count(self) -> int:
        return len(self.tips)

    @cached_property
    def record_offsets(self) -> Ids:
        """The records of leaf i are those from `record_offsets[i]` to `record_offsets[i + 1]`."""
        return np.searchsorted(self.record_leaves, np.arange(self.leaf_count + 1)).astype(np.int32)

    @cached_property
    def dereplicated(self) -> DereplicatedReference:
        """The barcodes, each with the taxa of the leaves that have it."""
        return DereplicatedReference.from_indices(
            self.barcodes, self.record_barcodes, self.taxa[self.record_leaves], self.taxonomy
        )

    @cached_property
    def is_species(self) -> Mask:
        """Per leaf. The barcodes of the other leaves are evidence, but those are never assigned."""
        return np.asarray(self.taxonomy.get_ancestors_at_rank("species")[self.taxa] != ROOT)

    @cached_property
    def is_barcoded(self) -> Mask:
        """Per leaf, whether it has a reference record."""
        return np.bincount(self.record_leaves, minlength=self.leaf_count) > 0

    @cached_property
    def site_counts(self) -> NDArray[np.int64]:
        """Per leaf, the number of sites where it occurs. A leaf with any is *surveyed*."""
        return np.bincount(self.site_leaves, minlength=self.leaf_count)

    @cached_property
    def sites(self) -> list[Ids]:
        """The leaves of each site."""
        return np.split(self.site_leaves, self.site_offsets[1:])[:-1]

    @cached_property
    def groups(self) -> Ids:
        """Each leaf's genus, family and order as taxa, of shape (3, leaf_count)."""
        return get_rank_groups(self.taxonomy)[:, self.taxa]

    @cached_property
    def is_species_taxon(self) -> Mask:
        """Per taxon, whether it is the species of a leaf."""
        return self.mark_species_taxa(self.is_species)

    def mark_species_taxa(self, leaf_mask: Mask) -> Mask:
        """Convert a mask over the leaves to a mask over the taxa, keeping only species."""
        taxon_mask = np.zeros(len(self.taxonomy), bool)
        taxon_mask[self.taxa[leaf_mask & self.is_species]] = True
        return taxon_mask
