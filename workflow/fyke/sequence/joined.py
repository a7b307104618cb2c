"""Joined sequences: the two ends of an amplicon that is too long for its mates to overlap.

The ends are written on the forward strand around `JOIN_SPACER`, as by DADA2's `justConcatenate`.
The spacer stands for an unknown number of bases. No other sequence from reads contains an N.
"""

import re

JOIN_SPACER = "N" * 10
_JOINED = re.compile(f"[ACGT]+{JOIN_SPACER}[ACGT]+")


def is_joined(sequence: str) -> bool:
    return JOIN_SPACER in sequence and _JOINED.fullmatch(sequence) is not None
