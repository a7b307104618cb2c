"""Combines the records of several reference files, and reconciles their lineages."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from fyke.core.errors import make_input_error
from fyke.reference.records import Record, read_records
from fyke.reference.taxonomy import Lineage, Taxonomy, join_lineages


def read_sources(paths: Sequence[Path]) -> tuple[list[Record], list[int]]:
    """Return the records that no earlier file has, and the index in `paths` of each one's file."""
    records: list[Record] = []
    source_indices: list[int] = []
    for index, path in enumerate(paths):
        new_records = read_records(path)
        if not new_records:
            raise make_input_error(
                path, "the file contains no records", "Check that it is complete"
            )
        if earlier_records := set(records):
            new_records = [record for record in new_records if record not in earlier_records]
        records += new_records
        source_indices += [index] * len(new_records)
    return records, source_indices


def join_sources(
    lineages: list[Lineage], barcodes: list[str], source_indices: list[int]
) -> tuple[Taxonomy, NDArray[np.int32]]:
    """Like `join_lineages`, also merging a species that two files classify differently.

    A name is left as homonyms if one file has it in two lineages, or if its families follow the
    zoological code in one file and the botanical code in another.
    """
    if len(set(source_indices)) < 2:
        return join_lineages(lineages, barcodes)
    entries_by_name = defaultdict(set)
    for source, lineage in set(zip(source_indices, lineages, strict=True)):
        for depth, (rank, name) in enumerate(lineage, 1):
            if rank == "species":
                entries_by_name[name].add((source, lineage[:depth]))
    # The name acts as a barcode that the species' lineages share.
    extra_lineages, names = [], []
    for name, entries in entries_by_name.items():
        families = {dict(lineage).get("family") for _, lineage in entries}
        codes = {family.endswith("aceae") for family in families if family}
        if len({source for source, _ in entries}) == len(entries) > 1 and len(codes) < 2:
            extra_lineages += [lineage for _, lineage in entries]
            names += [name] * len(entries)
    taxonomy, nodes = join_lineages(lineages + extra_lineages, barcodes + names)
    return taxonomy, nodes[: len(lineages)]
