"""The output classes of a network. A class is a set of taxa and the barcodes that they share."""

from dataclasses import dataclass
from functools import cache, cached_property
from itertools import groupby, pairwise
from typing import Self

import numpy as np

from fyke.classifiers.model import Arrays
from fyke.core.arrays import Indices, compute_offsets, expand_ranges
from fyke.reference.barcodes import Reference
from fyke.reference.dereplication import DereplicatedReference
from fyke.reference.taxonomy import Taxonomy
from fyke.sequence.batches import Batch, get_row_lengths, to_batch, to_sequences

MAX_BARCODE_LENGTH = 2000
STORED_ARRAY_NAMES = {
    "barcodes": "classes.barcodes",
    "barcode_offsets": "classes.barcode_bounds",
    "taxon_ids": "classes.owners",
    "taxon_offsets": "classes.owner_bounds",
}


@dataclass(frozen=True)
class OutputClasses:
    """The classes in taxonomic order. A label is the index of a class.

    A barcode that several species share has a class of its own, so that a network cannot learn to
    favour one of them.

    Attributes
    ----------
    barcodes
        Base codes, of shape (barcode_count, max_length).
    barcode_offsets
        Class i has the barcodes `barcode_offsets[i]:barcode_offsets[i + 1]`.
    taxon_ids, taxon_offsets
        Class i has the taxa `taxon_ids[taxon_offsets[i]:taxon_offsets[i + 1]]`.
    """

    barcodes: Batch
    barcode_offsets: Indices
    taxon_ids: Indices
    taxon_offsets: Indices

    @classmethod
    def from_reference(cls, reference: Reference) -> Self:
        """Group the barcodes, truncated to `MAX_BARCODE_LENGTH`. Record order has no effect."""
        taxonomy = reference.taxonomy

        @cache
        def drop_ancestors(nodes: tuple[int, ...]) -> tuple[int, ...]:
            """A record identified only to genus does not conflict with a species of that genus."""
            ancestors = {ancestor for node in nodes for ancestor in taxonomy.get_path(node)[:-1]}
            return tuple(node for node in nodes if node not in ancestors)

        sequences = (sequence[:MAX_BARCODE_LENGTH] for sequence in reference.sequences)
        dereplicated = DereplicatedReference.from_records(
            sequences, reference.taxa, taxonomy, sort_key=drop_ancestors
        )
        groups = groupby(dereplicated.taxon_sets, drop_ancestors)
        barcode_counts = {taxa: len(list(barcodes)) for taxa, barcodes in groups}
        return cls(
            to_batch(dereplicated.sequences),
            compute_offsets(barcode_counts.values()),
            np.concatenate(list(barcode_counts)),
            compute_offsets(map(len, barcode_counts)),
        )

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        return cls(**{field: arrays[name] for field, name in STORED_ARRAY_NAMES.items()})

    def to_arrays(self) -> Arrays:
        return {name: getattr(self, field) for field, name in STORED_ARRAY_NAMES.items()}

    def __len__(self) -> int:
        return len(self.taxon_offsets) - 1

    def format_names(self, taxonomy: Taxonomy) -> list[str]:
        """Return the names of each class's taxa, joined by semicolons."""
        names = [taxonomy.names[node] for node in self.taxon_ids.tolist()]
        return [";".join(names[start:end]) for start, end in pairwise(self.taxon_offsets.tolist())]

    def get_barcode_ranges(self, labels: Indices) -> tuple[Indices, Indices]:
        """Return the start and the exclusive end of the barcodes of each of `labels`."""
        return self.barcode_offsets[labels], self.barcode_offsets[labels + 1]

    def get_taxa(self, labels: Indices) -> tuple[Indices, Indices]:
        """Return each taxon of the given classes: its class's index in `labels`, and its id."""
        rows, entries = expand_ranges(self.taxon_offsets[labels], self.taxon_offsets[labels + 1])
        return rows, self.taxon_ids[entries]

    @cached_property
    def barcode_counts(self) -> Indices:
        """The number of barcodes of each class."""
        return np.diff(self.barcode_offsets)

    @cached_property
    def barcode_labels(self) -> Indices:
        """The class of each barcode."""
        return np.repeat(np.arange(len(self)), self.barcode_counts)

    @cached_property
    def longest_barcodes(self) -> Indices:
        """The index of the longest barcode of each class."""
        order = np.lexsort((-get_row_lengths(self.barcodes), self.barcode_labels))
        return order[self.barcode_offsets[:-1]]

    @cached_property
    def sequences(self) -> list[str]:
        return to_sequences(self.barcodes)
