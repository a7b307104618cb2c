"""The result of denoising: the reads and the fate of each sequence in each PCR."""

from typing import NamedTuple

import numpy as np

from fyke.core.arrays import Indices, find_unique_pairs


class Occurrences(NamedTuple):
    """Distinct `sequences`, and arrays with an element for each pair of sequence and PCR.

    `fates` are indices into `FATES`. Reads that are in no occurrence have the fate `rare`.
    """

    sequences: list[str]
    sequence_indices: Indices
    pcr_indices: Indices
    read_counts: Indices
    fates: Indices

    @classmethod
    def join(cls, parts: list[Occurrences]) -> Occurrences:
        """Concatenate `parts`, which may share sequences or PCRs, but no pair of the two."""
        indices: dict[str, int] = {}
        columns = [np.zeros((4, 0), np.int64)]
        for part in parts:
            new_indices = [indices.setdefault(bases, len(indices)) for bases in part.sequences]
            sequence_indices = np.array(new_indices, np.int64)[part.sequence_indices]
            columns.append(np.stack([sequence_indices, *part[2:]]))
        return cls(list(indices), *np.concatenate(columns, axis=1))


def sum_occurrences(sequences: Indices, pcrs: Indices, reads: Indices) -> tuple[Indices, ...]:
    """Sum the reads of each pair of sequence and PCR, in that order, without the sequence -1."""
    is_assigned = sequences >= 0
    sequences, pcrs, inverse = find_unique_pairs(sequences[is_assigned], pcrs[is_assigned])
    return sequences, pcrs, np.bincount(inverse, reads[is_assigned]).astype(np.int64)
