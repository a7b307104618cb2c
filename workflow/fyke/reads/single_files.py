"""Recognises a single FASTQ file that holds both mates, and splits concatenated mates.

Without `--split-files`, SRA's `fastq-dump` writes each pair as one read: the first mate, and then
the second as it was sequenced.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from fyke.core.compiled import kernel
from fyke.core.machine_words import Bytes
from fyke.reads.bases import PADDING
from fyke.reads.demultiplex import NEAR, Demultiplexer, find_next_site
from fyke.reads.fastq import read_first_bases
from fyke.reads.records import BASES_START, LENGTH, QUALITIES_START, Records, load_read
from fyke.reads.settings import MAX_READ_LENGTH
from fyke.reads.statistics import MateLayout
from fyke.samplesheet.design import Lane, TagPair
from fyke.samplesheet.fastq_preview import compile_regex, has_interleaved_mates
from fyke.sequence.alphabet import reverse_complement
from fyke.sequence.primer_search import NOT_FOUND, find_primer

SAMPLE_SIZE = 256  # reads
MIN_READ_FRACTION = 0.25  # of those that must look concatenated, since errors hide exact matches
OVERLAP_KMER_LENGTH, MIN_OVERLAP_KMER_COUNT = 16, 2  # more than the stem of an rRNA hairpin
MAX_SPACER_LENGTH = 8  # random bases before a tag or primer


def detect_mate_layout(lane: Lane, tag_pairs: Sequence[TagPair]) -> MateLayout:
    if lane.r2:
        return MateLayout.AS_LISTED
    reads = read_first_bases(lane, SAMPLE_SIZE)  # validates the records, so it comes first
    if has_interleaved_mates(lane.r1):
        return MateLayout.INTERLEAVED
    if any(pair.primers.forward for pair in tag_pairs):
        is_concatenated = _have_both_primers_on_one_strand(reads, tag_pairs)
    else:
        is_concatenated = sum(map(_overlaps_itself, reads)) > MIN_READ_FRACTION * len(reads)
    return MateLayout.CONCATENATED if is_concatenated else MateLayout.AS_LISTED


def _have_both_primers_on_one_strand(reads: list[str], tag_pairs: Sequence[TagPair]) -> bool:
    """A single read has the reverse complement of its far primer, and never the primer itself."""
    one_count = both_count = 0
    for mix in {pair.all_primers for pair in tag_pairs}:
        ends = [list(map(compile_regex, end)) for end in (mix.forward, mix.reverse)]
        for read in reads:
            found = [any(pattern.search(read) for pattern in patterns) for patterns in ends]
            one_count += any(found)
            both_count += all(found)
    return both_count > MIN_READ_FRACTION * one_count


def _overlaps_itself(read: str) -> bool:
    """Return whether the halves of `read` share k-mers on opposite strands, as mates do."""
    first, second = read[: len(read) // 2], reverse_complement(read[len(read) // 2 :])
    starts = range(len(first) - OVERLAP_KMER_LENGTH, -1, -OVERLAP_KMER_LENGTH // 2)
    kmers = (first[start : start + OVERLAP_KMER_LENGTH] for start in starts)
    return (
        sum(kmer in second for kmer in kmers if len(set(kmer) - {"N"}) > 2)
        >= MIN_OVERLAP_KMER_COUNT
    )


def split_mates(records: Records, demultiplexer: Demultiplexer) -> tuple[Records, Records]:
    """Return the two mates of each concatenated read, which refer to the same text."""
    lengths = np.empty(len(records.spans), np.int32)
    codes = np.zeros(MAX_READ_LENGTH + 2 * PADDING, np.uint8)
    _find_first_lengths(records, demultiplexer, demultiplexer.tags.max_flank_length, codes, lengths)
    first, second = records.spans.copy(), records.spans.copy()
    first[:, LENGTH] = lengths
    second[:, LENGTH] -= lengths
    second[:, [BASES_START, QUALITIES_START]] += lengths[:, None]
    return Records(records.text, first), Records(records.text, second)


@kernel
def _find_first_lengths(
    records: Records,
    demultiplexer: Demultiplexer,
    max_flank_length: int,
    codes: Bytes,
    lengths: NDArray[np.int32],
) -> None:
    """Split in the middle, unless the second mate's primer shows that the mates are unequal."""
    for row in range(len(lengths)):
        length = load_read(records, row, codes)
        lengths[row], attempt = length // 2, 0
        while True:
            site = find_next_site(demultiplexer, codes, length, attempt)
            attempt = site.next_attempt
            if not attempt or not site.start:
                break
            pattern = demultiplexer.patterns[site.primer_index, 1 - site.strand, NEAR]
            max_errors = demultiplexer.max_primer_errors
            offset, _, _ = find_primer(codes[site.start : length], pattern, max_errors)
            if offset != NOT_FOUND:
                primer_start = site.start + offset
                flank_length = max(site.outer_start, max_flank_length)
                middle_flank_length = primer_start - length // 2
                if not max_flank_length <= middle_flank_length <= flank_length + MAX_SPACER_LENGTH:
                    lengths[row] = max(primer_start - flank_length, 0)
                break
