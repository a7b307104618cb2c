"""The identity of a query to a barcode: the column `identity` of every probabilistic method.

It is the global identity of OBITools, raised where that would count something other than a
difference between two organisms: an ambiguity code that includes the other base, or the terminal
overhang of a truncated record, a fragment or a raw read window.
"""

from collections.abc import Sequence

import numpy as np
from rapidfuzz.distance import Levenshtein

from fyke.core.arrays import Floats, Indices
from fyke.sequence.alphabet import reverse_complement
from fyke.sequence.distance import (
    Texts,
    compute_edit_distances,
    compute_global_identities,
    get_lengths,
    list_substitutions,
)

# A difference in length is an overhang from MIN_OVERHANG bases up to MAX_OVERHANG_FRACTION of the
# query, if the rest has at most MAX_EDIT_RATE edits per base. Otherwise it counts as indels.
MIN_OVERHANG, MAX_OVERHANG_FRACTION, MAX_EDIT_RATE = 8, 0.25, 0.1
# An overlap of this many bases, and this fraction of the shorter sequence, may have any overhangs.
LONG_OVERLAP, LONG_OVERLAP_FRACTION = 100, 0.8
SEED_LENGTH, SEED_STEP = 12, 4  # of the exact matches that locate the ends of such an overlap
MIN_WINDOW_LENGTH = 20  # a shorter window matches the start of some barcode by chance
_DELETE_BASES = str.maketrans("", "", "ACGT")


def compute_barcode_identities(queries: Texts, barcodes: Texts, open_ended: bool = False) -> Floats:
    """Compute the identity of each query to the barcode at the same index.

    It is the highest of the global identity and of `1 - edits / query_length`, which does not count
    the edits of `count_excluded_edits`. Where the two sequences overlap by `LONG_OVERLAP` bases,
    both are also computed for the overlap alone. A query's terminal runs of N are removed first.

    Parameters
    ----------
    queries, barcodes
        Normalised sequences, of shape (pair_count,).
    open_ended
        Whether the queries are raw read windows. See `trim_windows`.

    Returns
    -------
    numpy.ndarray
        Identities from 0 to 1, of shape (pair_count,).
    """
    if open_ended:
        queries, barcodes = trim_windows(queries, barcodes)
    queries = np.array(strip_padding(queries), object)
    identities = _compute_full_length_identities(queries, barcodes)
    shorter_lengths = np.minimum(get_lengths(queries), get_lengths(barcodes))
    overlaps = {}
    for pair in np.flatnonzero((identities < 1) & (shorter_lengths >= LONG_OVERLAP)).tolist():
        if overlap := _find_long_overlap(queries[pair], barcodes[pair]):
            overlaps[pair] = overlap
    if pairs := list(overlaps):
        overlap_identities = _compute_full_length_identities(
            *np.array(list(overlaps.values()), object).T
        )
        identities[pairs] = np.maximum(identities[pairs], overlap_identities)
    return identities


def strip_padding(sequences: Texts | Sequence[str]) -> list[str]:
    """Remove the leading and trailing N of each sequence. One N remains of a sequence of N."""
    return [sequence.strip("N") or "N" for sequence in sequences]


def trim_windows(windows: Texts, barcodes: Texts) -> tuple[Texts, Texts]:
    """Cut each raw read window and its barcode to the part that they have in common.

    A window starts at the first base of either strand of a barcode, and may end before or after
    the last one. Of the untrimmed pair and the common prefix on each strand, the pair with the
    fewest edits is returned. The arguments and results have the shape (pair_count,).
    """
    edits = compute_edit_distances(windows, barcodes)
    lengths = np.minimum(get_lengths(windows).clip(min=MIN_WINDOW_LENGTH), get_lengths(barcodes))
    window_prefixes = _get_prefixes(windows, lengths)
    reverse_barcodes = np.array([reverse_complement(barcode) for barcode in barcodes], object)
    for strand in (barcodes, reverse_barcodes):
        prefixes = _get_prefixes(strand, lengths)
        prefix_edits = compute_edit_distances(window_prefixes, prefixes)
        is_closer = prefix_edits < edits
        windows = np.where(is_closer, window_prefixes, windows)
        barcodes = np.where(is_closer, prefixes, barcodes)
        edits = np.minimum(edits, prefix_edits)
    return windows, barcodes


def count_ambiguous_bases(sequences: Texts | Sequence[str]) -> Indices:
    """Return the number of codes other than A, C, G and T in each sequence."""
    # One call of `translate` on the joined text is several times faster than one per sequence.
    remainders = " ".join(sequences).translate(_DELETE_BASES).split(" ")
    return get_lengths(remainders[: len(sequences)])


def find_overhangs(
    edits: Indices, query_lengths: Indices, length_differences: Indices, ambiguous_counts: Indices
) -> Indices:
    """Return each pair's difference in length if it may be a terminal overhang, and otherwise 0.

    Each argument has the shape (pair_count,). `edits` are Levenshtein distances, and
    `ambiguous_counts` are the ambiguity codes of both sequences together.
    """
    other_edits = edits - length_differences - ambiguous_counts
    return np.asarray(
        length_differences
        * (length_differences >= MIN_OVERHANG)
        * (length_differences <= query_lengths * MAX_OVERHANG_FRACTION)
        * (other_edits <= query_lengths * MAX_EDIT_RATE)
    )


def count_excluded_edits(query: str, barcode: str, has_overhang: bool, is_ambiguous: bool) -> int:
    """Count the edits of a pair that are a terminal overhang, or a compatible ambiguity code."""
    shorter, longer = sorted((query, barcode), key=len)
    excluded_count = 0
    if has_overhang:
        trimmed_edits, trimmed = min(
            (Levenshtein.distance(shorter, part), part)
            for part in (longer[: len(shorter)], longer[-len(shorter) :])
        )
        edits = Levenshtein.distance(shorter, longer)
        # The overhang must explain the difference in length about as well as internal gaps do.
        if trimmed_edits + len(longer) - len(shorter) <= edits + 1:
            excluded_count, longer = edits - trimmed_edits, trimmed
    if is_ambiguous:
        substitutions = list_substitutions(shorter, longer)
        excluded_count += sum(left & right > 0 for left, right in substitutions)
    return excluded_count


def _compute_full_length_identities(queries: Texts, barcodes: Texts) -> Floats:
    lengths, edits = get_lengths(queries), compute_edit_distances(queries, barcodes)
    ambiguous_counts = count_ambiguous_bases(queries) + count_ambiguous_bases(barcodes)
    length_differences = np.abs(lengths - get_lengths(barcodes))
    overhangs = find_overhangs(edits, lengths, length_differences, ambiguous_counts)
    for pair in np.flatnonzero(overhangs + ambiguous_counts).tolist():
        edits[pair] -= count_excluded_edits(
            queries[pair], barcodes[pair], overhangs[pair] > 0, ambiguous_counts[pair] > 0
        )
    return np.maximum(compute_global_identities(queries, barcodes), 1 - edits / lengths)


def _find_long_overlap(query: str, barcode: str) -> tuple[str, str] | None:
    """Return both sequences without overhangs, or None if they have none or overlap too little."""
    shorter_length = min(len(query), len(barcode))
    left, right = _find_offset(query, barcode), _find_offset(query[::-1], barcode[::-1])
    query = query[max(-left, 0) : len(query) - max(-right, 0)]
    barcode = barcode[max(left, 0) : len(barcode) - max(right, 0)]
    min_length = max(LONG_OVERLAP, LONG_OVERLAP_FRACTION * shorter_length)
    is_long = min(len(query), len(barcode)) >= min_length
    return (query, barcode) if (left or right) and is_long else None


def _find_offset(query: str, barcode: str) -> int:
    """Return the barcode position minus the query position of their first shared seed, or 0."""
    for start in range(0, len(query) - SEED_LENGTH + 1, SEED_STEP):
        if (position := barcode.find(query[start : start + SEED_LENGTH])) >= 0:
            return position - start
    return 0


def _get_prefixes(sequences: Texts, lengths: Indices) -> Texts:
    pairs = zip(sequences.tolist(), lengths.tolist(), strict=True)
    return np.array([sequence[:length] for sequence, length in pairs], object)
