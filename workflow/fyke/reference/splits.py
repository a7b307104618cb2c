"""Hold-out splits of a reference, for calibration during training and for evaluation.

The unit of every split is a barcode: one distinct sequence of one species. All records that hold
a barcode fall on the same side, so a model is never tested on a copy of a training record.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fyke.core.errors import DataError
from fyke.reference.barcodes import Reference
from fyke.reference.taxonomy import ROOT

HOLDOUT_FRACTION = 0.3  # of each species' distinct barcodes

type BarcodeRecords = list[int]  # the indices of the records that hold one barcode


class Split(NamedTuple):
    """The records to train on, and the first record of each held-out barcode."""

    training: Reference
    held_out: Reference


def select_records(reference: Reference, records: Sequence[int]) -> Reference:
    """Return the records at the indices `records`, in that order, with the whole taxonomy."""
    return replace(
        reference,
        ids=[reference.ids[record] for record in records],
        sequences=[reference.sequences[record] for record in records],
        taxa=reference.taxa[list(records)],
    )


def group_barcodes_by_species(reference: Reference) -> list[list[BarcodeRecords]]:
    """Group record indices by species and then by sequence, both in sorted order.

    Records that are not identified to species are omitted.
    """
    species_ids = reference.taxonomy.get_ancestors_at_rank("species")[reference.taxa].tolist()
    records: dict[int, dict[str, BarcodeRecords]] = defaultdict(lambda: defaultdict(list))
    for index, (species, sequence) in enumerate(zip(species_ids, reference.sequences, strict=True)):
        records[species][sequence].append(index)
    records.pop(ROOT, None)
    return [
        [records[species][sequence] for sequence in sorted(records[species])]
        for species in sorted(records)
    ]


def draw_holdout[Item](
    items: Sequence[Item], fraction: float, rng: np.random.Generator, min_count: int = 1
) -> list[Item]:
    """Draw `round(fraction * len(items))` items without replacement, and at least `min_count`."""
    count = max(round(fraction * len(items)), min_count)
    return [items[index] for index in rng.permutation(len(items))[:count].tolist()]


def draw_holdout_barcodes(reference: Reference, rng: np.random.Generator) -> list[BarcodeRecords]:
    """Draw HOLDOUT_FRACTION of the barcodes of each species that has more than one."""
    return [
        barcode
        for barcodes in group_barcodes_by_species(reference)
        if len(barcodes) > 1
        for barcode in draw_holdout(barcodes, HOLDOUT_FRACTION, rng)
    ]


def hold_out_barcodes(reference: Reference, barcodes: Sequence[BarcodeRecords]) -> Split:
    """Remove every record of `barcodes` from `reference`."""
    training_records = sorted(set(range(len(reference.ids))).difference(*barcodes))
    return Split(
        select_records(reference, training_records),
        select_records(reference, [records[0] for records in barcodes]),
    )


def split_reference(reference: Reference, rng: np.random.Generator) -> Split:
    """Hold out HOLDOUT_FRACTION of each species' barcodes. Every species keeps at least one.

    Raises
    ------
    DataError
        If no species has two distinct barcodes.
    """
    barcodes = draw_holdout_barcodes(reference, rng)
    if not barcodes:
        raise DataError(
            "No species of the reference has two different barcodes, so none can be held out. "
            "Give the threshold as a number."
        )
    return hold_out_barcodes(reference, barcodes)


def split_fold(reference: Reference, fold: int, fold_count: int, seed: int) -> Split:
    """Hold out one fold of a cross-validation that is stratified by species.

    Each species' barcodes are shuffled and assigned to the folds in rotation. A sequence that
    several species share is in the same fold for all of them, and stays in the training set if
    one of them would otherwise have no training record.

    Parameters
    ----------
    fold
        The index of the held-out fold, from 0 to `fold_count - 1`. The fold may be empty.
    seed
        Seeds the shuffle, and must be the same for all folds.
    """
    rng = np.random.default_rng(seed)
    barcodes_by_species = group_barcodes_by_species(reference)
    sequences_by_species = [
        [reference.sequences[records[0]] for records in barcodes]
        for barcodes in barcodes_by_species
    ]
    fold_by_sequence: dict[str, int] = {}
    for sequences in sequences_by_species:
        if len(sequences) > 1:
            for sequence in draw_holdout(sequences, 1, rng):
                fold_by_sequence.setdefault(sequence, len(fold_by_sequence) % fold_count)
    held_out = {sequence for sequence, index in fold_by_sequence.items() if index == fold}
    held_out.difference_update(*list(filter(held_out.issuperset, sequences_by_species)))
    # Selecting by sequence also removes the copies that are not identified to species.
    training_records = [
        record for record, sequence in enumerate(reference.sequences) if sequence not in held_out
    ]
    held_out_records = [
        records[0]
        for barcodes in barcodes_by_species
        for records in barcodes
        if reference.sequences[records[0]] in held_out
    ]
    return Split(
        select_records(reference, training_records), select_records(reference, held_out_records)
    )
