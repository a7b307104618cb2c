"""The dereplicated reference of `posterior`, with the clade sizes that its features use."""

from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from fyke.classifiers.model import Arrays
from fyke.core.arrays import Indices, compute_offsets
from fyke.core.ranks import MAIN_RANKS
from fyke.reference.barcodes import Reference
from fyke.reference.dereplication import DereplicatedReference
from fyke.reference.taxonomy import ROOT, Taxonomy
from fyke.sequence.identity import strip_padding


class PosteriorReference(DereplicatedReference):
    """The taxon of an entry is a species, or the higher taxon of a record that names none.

    Barcodes are sorted by their first taxon, so the barcodes of a clade are a contiguous range.
    """

    @classmethod
    def from_reference(cls, reference: Reference) -> Self:
        species = reference.taxonomy.get_ancestors_at_rank("species")[reference.taxa]
        taxon_ids = np.where(species == ROOT, reference.taxa, species)
        sequences = strip_padding(reference.sequences)
        return cls.from_records(sequences, taxon_ids, reference.taxonomy, sort_key=min)

    @classmethod
    def from_arrays(cls, arrays: Arrays, taxonomy: Taxonomy) -> Self:
        sequences = arrays["letters"].tobytes().decode().split(" ")
        return cls(taxonomy, sequences, arrays["bounds"], arrays["owners"], arrays["records"])

    def to_arrays(self) -> Arrays:
        return {
            "letters": np.frombuffer(" ".join(self.sequences).encode(), np.uint8),
            "bounds": self.entry_offsets,
            "owners": self.taxon_ids,
            "records": self.record_counts,
        }

    @cached_property
    def ancestors(self) -> dict[str, NDArray[np.int32]]:
        """For each main rank from species upwards, each node's taxon of that rank, or the root."""
        ancestors = {rank: self.taxonomy.get_ancestors_at_rank(rank) for rank in MAIN_RANKS[::-1]}
        if not ancestors["species"][self.taxon_ids].any():
            # No record names a species, so each record's own taxon is treated as one.
            ancestors["species"] = np.arange(len(self.taxonomy), dtype=np.int32)
        return ancestors

    @cached_property
    def main_rank_parents(self) -> Indices:
        """For each node, its nearest proper ancestor of a main rank, or the root."""
        has_main_rank = np.array([rank in MAIN_RANKS for rank in self.taxonomy.ranks])
        ancestors = self.taxonomy.find_marked_ancestors(has_main_rank)
        return ancestors[self.taxonomy.parents].astype(np.int64)

    @cached_property
    def exclusive_barcode_counts(self) -> Indices:
        """For each node that is a species, the number of its barcodes that no other species has."""
        entries = np.flatnonzero(self.ancestors["species"][self.taxon_ids] != ROOT)
        barcodes = self.barcode_indices[entries]
        is_exclusive = np.bincount(barcodes)[barcodes] == 1
        return np.bincount(self.taxon_ids[entries[is_exclusive]], minlength=len(self.taxonomy))

    @cached_property
    def clade_record_counts(self) -> Indices:
        """For each node, the number of records in its clade."""
        return self._sum_clades(np.bincount(self.taxon_ids, self.record_counts, len(self.taxonomy)))

    @cached_property
    def clade_taxon_counts(self) -> Indices:
        """For each node, the number of taxa in its clade that have a record."""
        return self._sum_clades(np.bincount(self.taxon_ids, minlength=len(self.taxonomy)) > 0)

    def _sum_clades(self, node_values: NDArray[Any]) -> Indices:
        prefix_sums = compute_offsets(node_values)
        return np.asarray(prefix_sums[self.taxonomy.clade_ends] - prefix_sums[:-1])
