"""Dereplication: each distinct barcode of a reference once, with the taxa of its records."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any, Self

import numpy as np

from fyke.core.arrays import (
    Indices,
    Integers,
    compute_offsets,
    expand_ranges,
    find_unique_pairs,
)
from fyke.reference.taxonomy import Taxonomy


def group_records(sequences: Iterable[str]) -> dict[str, list[int]]:
    """Map each distinct sequence to the indices of its records, in order of first occurrence."""
    records = defaultdict(list)
    for record_index, sequence in enumerate(sequences):
        records[sequence].append(record_index)
    return dict(records)


@dataclass(frozen=True)
class DereplicatedReference:
    """Distinct barcodes and their entries. An entry is a distinct pair of a barcode and a taxon.

    Attributes
    ----------
    taxonomy
        The tree that `taxon_ids` refer to.
    sequences
        The distinct barcodes.
    entry_offsets
        Barcode i has the entries `entry_offsets[i]:entry_offsets[i + 1]`.
    taxon_ids
        The node of each entry, ascending within a barcode, of shape (entry_count,).
    record_counts
        The number of records of each entry, of shape (entry_count,).
    """

    taxonomy: Taxonomy
    sequences: list[str]
    entry_offsets: Indices
    taxon_ids: Indices
    record_counts: Indices

    @classmethod
    def from_records(
        cls,
        sequences: Iterable[str],
        taxon_ids: Integers,
        taxonomy: Taxonomy,
        sort_key: Callable[[tuple[int, ...]], Any] | None = None,
    ) -> Self:
        """Dereplicate records. The result does not depend on their order.

        Parameters
        ----------
        sequences, taxon_ids
            The barcode and the node of each record.
        taxonomy
            The tree that `taxon_ids` refer to.
        sort_key
            A function of a barcode's ascending taxon ids, by which the barcodes are sorted. Ties,
            and all barcodes if it is None, are in alphabetical order.
        """
        records = group_records(sequences)
        barcodes = sorted(records)
        if sort_key:
            nodes = taxon_ids.tolist()
            barcodes.sort(
                key=lambda barcode: sort_key(tuple(sorted({nodes[i] for i in records[barcode]})))
            )
        record_indices = [index for barcode in barcodes for index in records[barcode]]
        record_counts = [len(records[barcode]) for barcode in barcodes]
        barcode_indices = np.repeat(np.arange(len(barcodes)), record_counts)
        return cls.from_indices(barcodes, barcode_indices, taxon_ids[record_indices], taxonomy)

    @classmethod
    def from_indices(
        cls, barcodes: list[str], barcode_indices: Integers, taxon_ids: Integers, taxonomy: Taxonomy
    ) -> Self:
        """Dereplicate records given as an index into the distinct `barcodes` and a node each."""
        entry_barcodes, entry_taxa, record_entries = find_unique_pairs(barcode_indices, taxon_ids)
        entry_offsets = compute_offsets(np.bincount(entry_barcodes, minlength=len(barcodes)))
        return cls(taxonomy, barcodes, entry_offsets, entry_taxa, np.bincount(record_entries))

    @cached_property
    def barcode_indices(self) -> Indices:
        """The barcode of each entry, of shape (entry_count,)."""
        return np.repeat(np.arange(len(self.sequences)), np.diff(self.entry_offsets))

    @cached_property
    def taxon_sets(self) -> list[tuple[int, ...]]:
        """The ascending taxon ids of each barcode."""
        nodes = self.taxon_ids.tolist()
        return [tuple(nodes[start:end]) for start, end in pairwise(self.entry_offsets.tolist())]

    def get_entries(self, barcode_indices: Indices) -> tuple[Indices, Indices]:
        """Return each entry of the given barcodes: its index in `barcode_indices`, and its own."""
        offsets = self.entry_offsets
        return expand_ranges(offsets[barcode_indices], offsets[barcode_indices + 1])

    def find_barcodes(self, sequences: Sequence[str]) -> Indices:
        """Return the index of the barcode that equals each of `sequences`, or -1."""
        indices = self._indices_by_sequence
        return np.array([indices.get(sequence, -1) for sequence in sequences], np.int64)

    @cached_property
    def _indices_by_sequence(self) -> dict[str, int]:
        return {sequence: index for index, sequence in enumerate(self.sequences)}
