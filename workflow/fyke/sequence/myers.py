"""The column step of Myers' (1999) bit-vector edit distance, in Hyyrö's (2003) block form."""

import numpy as np

from fyke.core.compiled import kernel

_ONE = np.uint64(1)


@kernel
def advance_myers_column(
    vertical_positive: np.uint64,
    vertical_negative: np.uint64,
    matches: np.uint64,
    carry_positive: np.uint64,
    carry_negative: np.uint64,
) -> tuple[np.uint64, np.uint64, np.uint64, np.uint64]:
    """Advance 64 rows of the edit distance matrix by one base of the text.

    Parameters
    ----------
    vertical_positive, vertical_negative
        Bit i is set where row i of the previous column exceeds, or is below, the row above it.
    matches
        Bit i is set where base i of the pattern matches the base of the text.
    carry_positive, carry_negative
        The horizontal delta above the first row, each 0 or 1. Both are 0 for a match that may start
        anywhere in the text, and `carry_positive` is 1 for one that is anchored at its start.

    Returns
    -------
    vertical_positive, vertical_negative
        The vertical deltas of the new column.
    horizontal_positive, horizontal_negative
        Bit i is set where row i has increased, or decreased, from the previous column.
    """
    matches |= carry_negative
    carried = ((matches & vertical_positive) + vertical_positive) ^ vertical_positive
    diagonal_zero = carried | matches | vertical_negative
    horizontal_positive = vertical_negative | ~(diagonal_zero | vertical_positive)
    horizontal_negative = diagonal_zero & vertical_positive
    shifted_positive = horizontal_positive << _ONE | carry_positive
    shifted_negative = horizontal_negative << _ONE | carry_negative
    return (
        shifted_negative | ~(diagonal_zero | shifted_positive),
        shifted_positive & diagonal_zero,
        horizontal_positive,
        horizontal_negative,
    )
