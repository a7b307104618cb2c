"""Flags in-frame stop codons, which indicate pseudogenes of a protein-coding marker."""

import re

import numpy as np
import pandas as pd

from fyke.sequence.alphabet import reverse_complement

# The stop codons that the standard, plastid and animal mitochondrial codes have in common.
STOP_CODON = re.compile("(?=TA[AG])")
# With fewer or shorter sequences, an open reading frame may occur by chance.
MIN_SEQUENCE_COUNT, MIN_MEDIAN_LENGTH = 5, 100
MIN_OPEN_FRACTION = 0.8  # of the more abundant half of the sequences, for a marker to be coding


def flag_stop_codons(sequences: list[str], coding: bool | None) -> pd.Series[bool]:
    """Flag the sequences with a stop codon in the reading frame that most sequences leave open.

    Parameters
    ----------
    sequences
        By descending abundance. The six frames are counted from the forward primer.
    coding
        Whether the marker codes for a protein; if not, every flag is NA. If None, it is inferred
        from the more abundant sequences, since many of the rare ones may be pseudogenes.
    """
    missing = pd.Series(pd.NA, range(len(sequences)), "boolean")
    if coding is False:
        return missing
    has_stop = np.zeros((len(sequences), 6), bool)
    for row, sequence in enumerate(sequences):
        for match in STOP_CODON.finditer(sequence):
            has_stop[row, match.start() % 3] = True
        for match in STOP_CODON.finditer(reverse_complement(sequence)):
            has_stop[row, 3 + (len(sequence) - match.start()) % 3] = True
    flags = has_stop[:, has_stop.sum(axis=0).argmin()]
    if coding is None:
        coding = bool(
            len(sequences) >= MIN_SEQUENCE_COUNT
            and np.median([*map(len, sequences)]) >= MIN_MEDIAN_LENGTH
            and (~flags[: max(len(flags) // 2, MIN_SEQUENCE_COUNT)]).mean() >= MIN_OPEN_FRACTION
        )
    return pd.Series(flags, dtype="boolean") if coding else missing
