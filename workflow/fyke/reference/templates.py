"""Locates the amplicon in a record that lacks a primer site, by aligning a known amplicon to it.

The banded aligner here is 15 times as fast as Biopython's `PairwiseAligner`, which has no band.
`sequence.overlap` cannot replace it: finding where the primers align needs a traceback.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fyke.core.compiled import kernel
from fyke.samplesheet.design import Primers
from fyke.sequence.alphabet import A, C, G, T, reverse_complement
from fyke.sequence.kmers import extract_kmers
from fyke.sequence.primer_search import Codes, to_codes

MAX_TEMPLATE_COUNT = 300
KMER_SIZE = 9
BIN_WIDTH = 16  # diagonals per bin of k-mer votes
MATCH_SCORE, MISMATCH_SCORE, GAP_SCORE = 1, -1, -2
MIN_SCORE, MIN_SCORE_PER_BASE = 20, 0.2
MIN_PRIMER_OVERLAP, MIN_PRIMER_IDENTITY = 4, 5 / 6  # of a partial primer at a record's end
MIN_SITE_IDENTITY = 0.5  # of a divergent primer site; unrelated bases have about a quarter
END_LENGTH = 5  # bases compared by `has_known_ends`
_UNREACHABLE = -(1 << 20)


class Alignment(NamedTuple):
    score: int
    start: int  # of the amplicon in the record
    end: int
    covered_length: int  # the bases of the template's amplicon that the alignment spans
    amplicon_length: int  # the bases of the template's amplicon


class TemplateIndex:
    """A sample of known amplicons, each flanked by the primers, with an index of their k-mers."""

    def __init__(self, amplicons: Sequence[str], primers: Primers) -> None:
        distinct = sorted(set(amplicons))
        sample = distinct[:: len(distinct) // MAX_TEMPLATE_COUNT + 1]
        self._prefix, self._suffix = primers.forward, reverse_complement(primers.reverse)
        self._templates = [to_codes(self._prefix + amplicon + self._suffix) for amplicon in sample]
        self._max_length = max(map(len, self._templates))
        kmers, template_ids = extract_kmers(sample, KMER_SIZE)
        first_kmer_indices = np.searchsorted(template_ids, template_ids)
        offsets = np.arange(len(kmers)) - first_kmer_indices + len(self._prefix)
        # For each k-mer, one template that contains it and its offset there, or -1.
        self._kmer_index = np.full((4**KMER_SIZE, 2), -1, np.int32)
        self._kmer_index[kmers] = np.column_stack([template_ids, offsets])
        self._starts = {amplicon[:END_LENGTH] for amplicon in sample}
        self._ends = {amplicon[-END_LENGTH:] for amplicon in sample}

    def has_known_ends(self, record: str) -> bool:
        """Return whether `record` starts like one known amplicon and ends like one."""
        return record[:END_LENGTH] in self._starts and record[-END_LENGTH:] in self._ends

    def find_amplicon(self, record: str) -> tuple[str, float] | None:
        """Return the part of `record` that aligns to the amplicon, and its coverage of that.

        The part is on the forward strand. The result is None if no template aligns.
        """
        if not (match := self._align_strands(record)):
            return None
        strand, best = match
        # The ends of an alignment to a distant template are uncertain, so a record is trimmed only
        # if something shows that it extends beyond the amplicon.
        has_prefix = _is_flank(strand[: best.start][::-1], self._prefix[::-1])
        if has_prefix or _is_flank(strand[best.end :], self._suffix):
            strand = strand[best.start : best.end]
        return strand, best.covered_length / best.amplicon_length

    def has_divergent_sites(self, record: str) -> bool:
        """Return whether `record` aligns, and each flank that it has resembles its primer."""
        if not (match := self._align_strands(record)):
            return False
        strand, best = match
        flanks = (
            (strand[: best.start][::-1], self._prefix[::-1]),
            (strand[best.end :], self._suffix),
        )
        return all(
            np.mean(to_codes(flank[: len(primer)]) & to_codes(primer) > 0) > MIN_SITE_IDENTITY
            for flank, primer in flanks
            if len(flank) >= len(primer)
        )

    def _align_strands(self, record: str) -> tuple[str, Alignment] | None:
        candidates = ((s, self._align(to_codes(s))) for s in (record, reverse_complement(record)))
        strand, best = max(candidates, key=lambda candidate: candidate[1].score)
        is_aligned = best.score >= max(MIN_SCORE, MIN_SCORE_PER_BASE * best.covered_length)
        return (strand, best) if is_aligned else None

    def _align(self, record: Codes) -> Alignment:
        bin_count = (len(record) + self._max_length + KMER_SIZE) // BIN_WIDTH + 2
        votes = np.zeros(MAX_TEMPLATE_COUNT + bin_count, np.int32)
        index, diagonal = _vote_for_template(record, self._kmer_index, self._max_length, votes)
        if index < 0:
            return Alignment(0, 0, 0, 0, 1)
        template = self._templates[index]
        radius = 2 * BIN_WIDTH + len(template) // 20
        scores = np.empty((len(template) + 1, 2 * radius + 2), np.int32)
        start, end = len(self._prefix), len(template) - len(self._suffix)
        fields = _align_banded(record, template, diagonal - radius, scores, start, end)
        return Alignment(*fields, amplicon_length=end - start)


def _is_flank(overhang: str, primer: str) -> bool:
    """Return whether `overhang` is at least as long as `primer`, or matches its start."""
    if len(overhang) >= len(primer):
        return True
    match_count = np.count_nonzero(to_codes(overhang) & to_codes(primer[: len(overhang)]))
    return bool(match_count >= max(MIN_PRIMER_OVERLAP, MIN_PRIMER_IDENTITY * len(overhang)))


@kernel
def _vote_for_template(
    record: Codes, kmer_index: NDArray[np.int32], max_length: int, votes: NDArray[np.int32]
) -> tuple[int, int]:
    """Return the template and the diagonal with the most shared k-mers; the template -1 if none.

    `max_length` is the longest template's. `votes` is a zeroed buffer: a count for each template,
    followed by a count for each bin of diagonals.
    """
    template_votes, bin_votes = votes[:MAX_TEMPLATE_COUNT], votes[MAX_TEMPLATE_COUNT:]
    peak_bin = -1
    for _ in range(2):  # the first pass finds the peak bin, the second the template within it
        kmer = 0
        for position in range(len(record)):
            base = record[position]
            bits = int(base == C) + 2 * int(base == G) + 3 * int(base == T)
            kmer = (kmer * 4 + bits) & (4**KMER_SIZE - 1)
            # A run of ambiguous bases is encoded as poly-A, and must not vote.
            if position + 1 < KMER_SIZE or kmer_index[kmer, 0] < 0 or not (bits or base == A):
                continue
            diagonal = position + 1 - KMER_SIZE - kmer_index[kmer, 1]
            hit_bin = (diagonal + max_length) // BIN_WIDTH
            if peak_bin < 0:  # bins overlap, so that no border splits the votes
                bin_votes[hit_bin] += 1
                bin_votes[hit_bin + 1] += 1
            elif peak_bin - 1 <= hit_bin <= peak_bin:
                template_votes[kmer_index[kmer, 0]] += 1
        peak_bin = _find_maximum(bin_votes)
        if bin_votes[peak_bin] < 2:
            return -1, 0
    return _find_maximum(template_votes), peak_bin * BIN_WIDTH - max_length


@kernel
def _find_maximum(values: NDArray[np.int32]) -> int:
    """Like `np.argmax`, without the cost of loading numba's array library in each job."""
    best = 0
    for index in range(len(values)):
        if values[index] > values[best]:
            best = index
    return best


@kernel
def _score_pair(record_base: int, template_base: int) -> int:
    return MATCH_SCORE if record_base & template_base == record_base else MISMATCH_SCORE


@kernel
def _fill_band(
    record: Codes, template: Codes, first_diagonal: int, scores: NDArray[np.int32]
) -> tuple[int, int, int]:
    """Compute Needleman-Wunsch scores with free end gaps, in a band.

    A row is a position in `template` and a column a position in `record`. `scores[row, lane]` is
    the cell in column `row + first_diagonal + lane`; the last lane is a sentinel outside the band.
    Returns the best score in the last row or column, with its row and lane.
    """
    band_width = scores.shape[1] - 1
    best_score, best_row, best_lane = _UNREACHABLE, 0, 0
    for row in range(len(template) + 1):
        first_column = row + first_diagonal
        start, stop = max(0, -first_column), min(band_width, len(record) - first_column + 1)
        scores[row, band_width] = _UNREACHABLE
        if start >= stop:
            continue
        # Cells in row 0 or column 0 score 0. The others begin at `inner`.
        inner = stop if row == 0 else start + int(first_column + start == 0)
        for lane in range(start, inner):
            scores[row, lane] = 0
        cells, previous = scores[row, inner:stop], scores[row - 1, inner:]
        bases, template_base = record[first_column + inner - 1 :], template[row - 1]
        for lane in range(len(cells)):  # free of dependencies between lanes, so it vectorises
            paired = previous[lane] + _score_pair(bases[lane], template_base)
            cells[lane] = max(paired, previous[lane + 1] + GAP_SCORE)
        left = 0 if inner > start else _UNREACHABLE
        for lane in range(len(cells)):
            cells[lane] = left = max(cells[lane], left + GAP_SCORE)
        for lane in range(start if row == len(template) else stop - 1, stop):
            is_end = row == len(template) or first_column + lane == len(record)
            if is_end and scores[row, lane] > best_score:
                best_score, best_row, best_lane = scores[row, lane], row, lane
    return best_score, best_row, best_lane


@kernel
def _align_banded(
    record: Codes,
    template: Codes,
    first_diagonal: int,
    scores: NDArray[np.int32],
    amplicon_start: int,
    amplicon_end: int,
) -> tuple[int, int, int, int]:
    """Return the first four fields of an `Alignment`, given the amplicon's range in `template`."""
    score, last_row, lane = _fill_band(record, template, first_diagonal, scores)
    # Trace back, noting the columns at which the path crosses the amplicon's borders.
    row, start, end = last_row, 0, len(record)
    while row > 0 and row + first_diagonal + lane > 0:
        column = row + first_diagonal + lane
        paired = scores[row - 1, lane] + _score_pair(record[column - 1], template[row - 1])
        is_paired = scores[row, lane] == paired
        if not is_paired and scores[row, lane] != scores[row - 1, lane + 1] + GAP_SCORE:
            lane -= 1  # an insertion in the record
            continue
        if row == amplicon_end + 1:
            end = column - int(is_paired)
        if row == amplicon_start:
            start = column
        row, lane = row - 1, lane + int(not is_paired)
    return score, start, end, max(0, min(last_row, amplicon_end) - max(row, amplicon_start))
