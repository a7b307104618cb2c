"""Decides which of a batch's inferred sequences are chimeras, from their reads in each PCR."""

import numpy as np
from rapidfuzz.distance import Levenshtein
from rapidfuzz.process import extractOne

from fyke.core.arrays import Indices, Mask, compute_offsets, find_run_starts
from fyke.core.compiled import kernel, rare_kernel
from fyke.core.machine_words import Bytes
from fyke.sequence.chimeras import (
    CANDIDATE_BATCH_SIZE,
    MAX_CHIMERA_RATIO,
    MAX_PARENTS,
    find_chimera_parent_reads,
)

MAX_BARCODE_CHIMERA_RATIO = 1 / 200
MIN_EXPLAINED_FRACTION = 0.8
# Chimeras with different breakpoints can share a consensus, which then has a few mismatches.
MAX_MISMATCHES = 2
MIN_EDITS_PER_MISMATCH = 4  # from every single parent


def find_chimeras(
    sequences: list[str],
    indices: Indices,
    pcrs: Indices,
    reads: Indices,
    is_barcode: Mask,
    is_consensus: Mask,
) -> Mask:
    """Mark the sequences that have both parents beside them in nearly all of their reads.

    A chimera forms anew in each PCR, so a sequence that occurs without its parents is real.

    Parameters
    ----------
    indices, pcrs, reads
        The occurrences of `sequences`.
    is_barcode, is_consensus
        By sequence: whether it equals a reference barcode, and whether few reads equal it.
    """
    strings = np.array(sequences, object)
    text = np.frombuffer("".join(sequences).encode(), np.uint8)
    offsets = compute_offsets(map(len, sequences))
    parent_reads = np.zeros(len(reads), np.int64)
    order = np.lexsort((-reads, pcrs))
    for rows in np.split(order, find_run_starts(pcrs[order])[1:]):
        parents = rows[MAX_CHIMERA_RATIO * reads[rows] >= 1][:MAX_PARENTS]
        if len(parents) < 2:
            continue
        rows = rows[reads[rows] <= MAX_CHIMERA_RATIO * reads[parents[1]]]
        # The parents of row i are the first `parent_counts[i]`.
        parent_counts = np.searchsorted(-MAX_CHIMERA_RATIO * reads[parents], -reads[rows], "right")
        mismatches = np.empty(len(rows), np.int64)
        extents = np.empty((2, 2, MAX_MISMATCHES + 1), np.int64)
        _count_mismatches(
            text, offsets, indices[rows], indices[parents], parent_counts, extents, mismatches
        )

        exact = rows[mismatches == 0]
        parent_strings = strings[indices[parents]]
        for start in range(0, len(exact), CANDIDATE_BATCH_SIZE):
            batch = exact[start : start + CANDIDATE_BATCH_SIZE]
            parent_reads[batch] = find_chimera_parent_reads(
                strings[indices[batch]], reads[batch], parent_strings, reads[parents]
            )
        is_inexact = (mismatches > 0) & (is_consensus & ~is_barcode)[indices[rows]]
        for row, count, mismatch_count in np.stack([rows, parent_counts, mismatches], 1)[
            is_inexact
        ]:
            cutoff = MIN_EDITS_PER_MISMATCH * mismatch_count
            query, choices = strings[indices[row]], parent_strings[:count]
            if not extractOne(query, choices, scorer=Levenshtein.distance, score_cutoff=cutoff):
                parent_reads[row] = reads[parents[count - 1]]
    ratios = np.where(is_barcode, MAX_BARCODE_CHIMERA_RATIO, MAX_CHIMERA_RATIO)
    explained, totals = (
        np.bincount(indices, weights, len(sequences))
        for weights in (reads * (reads <= ratios[indices] * parent_reads), reads)
    )
    return np.asarray(explained >= MIN_EXPLAINED_FRACTION * totals)


@rare_kernel
def _count_mismatches(
    text: Bytes,
    offsets: Indices,
    candidates: Indices,
    parents: Indices,
    parent_counts: Indices,
    extents: Indices,
    mismatches: Indices,
) -> None:
    """Write each candidate's fewest mismatches to a start and an end of its parents, or -1.

    `extents` is working memory: of one parent and of all, the longest matching start and end with
    each number of mismatches.
    """
    own, longest = extents[0], extents[1]
    for row in range(len(candidates)):
        candidate = text[offsets[candidates[row]] : offsets[candidates[row] + 1]]
        longest[:], is_length_variant = 0, False
        for index in parents[: parent_counts[row]]:
            parent = text[offsets[index] : offsets[index + 1]]
            _measure_extents(candidate, parent, own[0], longest[0])
            _measure_extents(candidate[::-1], parent[::-1], own[1], longest[1])
            is_length_variant |= _find_fewest_mismatches(own, len(candidate)) >= 0
        count = _find_fewest_mismatches(longest, len(candidate))
        mismatches[row] = -1 if is_length_variant and count else count


@kernel
def _measure_extents(candidate: Bytes, parent: Bytes, extents: Indices, maxima: Indices) -> None:
    position, length = 0, min(len(candidate), len(parent))
    for count in range(len(extents)):
        while position < length and candidate[position] == parent[position]:
            position += 1
        extents[count], maxima[count] = position, max(maxima[count], position)
        position = min(position + 1, length)


@kernel
def _find_fewest_mismatches(extents: Indices, length: int) -> int:
    """Return the fewest with which a start and an end cover `length` bases, or -1."""
    for total in range(MAX_MISMATCHES + 1):
        for left in range(total + 1):
            if extents[0, left] + extents[1, total - left] >= length:
                return total
    return -1
