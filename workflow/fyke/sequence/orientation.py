"""Orientation: decides whether a query is the reverse complement of a barcode."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fyke.core.arrays import Indices
from fyke.sequence.alphabet import reverse_complement

RELATED_IDENTITY = 0.8  # unrelated sequences, and opposite strands, do not reach this identity


class Orientation[Result](NamedTuple):
    """The strand of each query, and the search results that decided it.

    Attributes
    ----------
    sequences
        Each query on its chosen strand.
    is_reversed
        Whether that is its reverse complement, of shape (query_count,).
    results
        The result of the forward search, then that of the reverse search if one was needed.
    rows
        For each query, its row in the concatenation of `results`, of shape (query_count,).
    """

    sequences: list[str]
    is_reversed: NDArray[np.bool_]
    results: list[Result]
    rows: Indices


def orient_sequences[Result](
    sequences: Sequence[str],
    search: Callable[[list[str]], Result],
    get_identities: Callable[[Result], NDArray[np.float64]],
    reverse_search: Callable[[list[str]], Result] | None = None,
) -> Orientation[Result]:
    """Reverse-complement each query whose reverse strand alone reaches `RELATED_IDENTITY`.

    Parameters
    ----------
    sequences
        Normalised queries.
    search
        Compares a list of sequences with a reference, and returns a result with a row for each.
        It is called on all queries, and again on the reverse complements of the unrelated ones.
    get_identities
        Returns the identity of each row of a result to its nearest barcode.
    reverse_search
        Replaces `search` in the second call. It may skip the barcodes below `RELATED_IDENTITY`.
    """
    oriented, rows = list(sequences), np.arange(len(sequences))
    results = [search(list(sequences))]
    unrelated = np.flatnonzero(get_identities(results[0]) < RELATED_IDENTITY)
    if len(unrelated):
        reverse_strands = [reverse_complement(sequences[index]) for index in unrelated.tolist()]
        results.append((reverse_search or search)(reverse_strands))
        for row in np.flatnonzero(get_identities(results[1]) >= RELATED_IDENTITY).tolist():
            oriented[unrelated[row]] = reverse_strands[row]
            rows[unrelated[row]] = len(sequences) + row
    return Orientation(oriented, rows >= len(sequences), results, rows)
