"""Global edit distance and identity of pairs of sequences. Only equal IUPAC codes match."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from numpy.typing import NDArray
from rapidfuzz.distance import LCSseq, Levenshtein
from rapidfuzz.process import cdist, cpdist

from fyke.core.arrays import Floats, Indices
from fyke.sequence.alphabet import encode_sequence

Texts = NDArray[np.object_]

GAP_COST = 1 << 20  # exceeds the length of any sequence
MAX_SINGLE_WORD_EDITS = 31  # up to which the band of an alignment fits in a 64-bit word


def compute_global_identities(
    left: Texts, right: Texts, min_identities: Floats | float = 0
) -> Floats:
    """Compute the identity of each pair as OBITools 1.2 defines it (Boyer et al. 2016).

    It is the length of the longest common subsequence (LCS) divided by the length of the shortest
    global alignment that contains one.

    Parameters
    ----------
    left, right
        The sequences of each pair, of shape (pair_count,).
    min_identities
        The lowest identity of interest, for all pairs or for each.

    Returns
    -------
    numpy.ndarray
        Of shape (pair_count,): the identity where it reaches `min_identities`, and otherwise an
        upper bound that is below it.
    """
    left_lengths, right_lengths = get_lengths(left), get_lengths(right)
    longer_lengths = np.maximum(left_lengths, right_lengths).clip(min=1)
    matches = compute_lcs_lengths(left, right)
    # Each step tightens an upper bound, and only the undecided pairs take the next step.
    identities: Floats = matches / longer_lengths
    pairs = np.flatnonzero((identities >= min_identities) & (matches > 0))
    column_counts = matches[pairs] + compute_edit_distances(left[pairs], right[pairs])
    identities[pairs] = matches[pairs] / column_counts
    # The bound is exact where the alignment is no longer than the longer sequence.
    pairs = pairs[(identities >= min_identities)[pairs] & (column_counts > longer_lengths[pairs])]
    # With a mismatch that costs one less than two gaps, the cheapest alignment has the most
    # matches and, among those, the most mismatches.
    weights = (GAP_COST, GAP_COST, 2 * GAP_COST - 1)
    costs = _score_pairs(left[pairs], right[pairs], Levenshtein.distance, weights=weights)
    unmatched_bases = left_lengths[pairs] + right_lengths[pairs] - 2 * matches[pairs]
    mismatches = GAP_COST * unmatched_bases - costs
    identities[pairs] = matches[pairs] / (matches[pairs] + unmatched_bases - mismatches)
    return identities


def compute_edit_distances(left: Texts, right: Texts) -> Indices:
    """Return the Levenshtein distance of each pair of `left` and `right`."""
    return _score_pairs(left, right, Levenshtein.distance)


def compute_grouped_edit_distances(
    queries: Texts, targets: Texts, target_offsets: Indices, threads: int = 1
) -> Indices:
    """Return the Levenshtein distance of each of `targets` to its query.

    Query i has the targets `target_offsets[i]:target_offsets[i + 1]`. With dozens of close targets
    per query, this is twice as fast as `compute_edit_distances`: RapidFuzz prepares each query
    once, and tries a narrow band first.
    """
    distances, offsets = np.empty(len(targets), np.int64), target_offsets.tolist()
    target_list = targets.tolist()

    def align_every_nth(first_query: int) -> None:
        for query in range(first_query, len(queries), threads):
            group = slice(offsets[query], offsets[query + 1])
            distances[group] = cdist(
                [queries[query]],
                target_list[group],
                scorer=Levenshtein.distance,
                score_hint=MAX_SINGLE_WORD_EDITS,
            )[0]

    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(align_every_nth, range(threads)))
    return distances


def compute_lcs_lengths(left: Texts, right: Texts) -> Indices:
    """Return the length of the longest common subsequence of each pair of `left` and `right`."""
    return _score_pairs(left, right, LCSseq.similarity)


def list_substitutions(left: str, right: str) -> list[tuple[int, int]]:
    """Return the two base codes of each substitution in a minimal edit script."""
    left_codes, right_codes = encode_sequence(left), encode_sequence(right)
    return [
        (left_codes[edit.src_pos], right_codes[edit.dest_pos])
        for edit in Levenshtein.editops(left, right)
        if edit.tag == "replace"
    ]


def get_lengths(sequences: Texts | Sequence[str]) -> Indices:
    return np.fromiter(map(len, sequences), np.int64, len(sequences))


def _score_pairs(left: Texts, right: Texts, scorer: Any, **options: Any) -> Indices:
    scores = cpdist(
        left.tolist(), right.tolist(), scorer=scorer, dtype=np.int64, scorer_kwargs=options
    )
    return np.asarray(scores, np.int64)
