"""The reads job of `cnn-raw`, which counts windows of the first mates and merges nothing.

A window runs from the end of a read's near primer to its far primer, or to the end of the read.
It excludes spacers, tags and adapters, so most windows of one barcode are identical. A window that
reaches the far primer is oriented to the forward strand.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from fyke.core.compiled import kernel, rare_kernel
from fyke.core.machine_words import Bytes, Words
from fyke.reads.bases import PADDING, copy_codes, write_reverse_complement
from fyke.reads.demultiplex import NEAR, Demultiplexer, PrimerSite, find_near_primer, find_next_site
from fyke.reads.fates import KEPT, NO_PRIMER, ONE_PRIMER, UNUSED_TAG_PAIR
from fyke.reads.processor import (
    REVERSED,
    FateCounts,
    ReadParameters,
    allocate_keys,
    record_fate,
    write_sequence_key,
)
from fyke.reads.records import Records, load_read
from fyke.reads.settings import MAX_READ_LENGTH, ReadSettings
from fyke.reads.stage import count_batch
from fyke.reads.tags import NO_PCR, find_pcr
from fyke.sequence.primer_search import NOT_FOUND


class WindowBuffers(NamedTuple):
    """One thread's working memory."""

    read: Bytes
    mate: Bytes
    flanks: Bytes  # the bases outside the two primers, concatenated
    reversed_codes: Bytes
    max_tag_length: int


class WindowProcessor:
    """A `ReadProcessor` for the window of each first mate."""

    flags_uncertain_calls = False

    def __init__(
        self, demultiplexer: Demultiplexer, settings: ReadSettings, phred_offset: int
    ) -> None:
        self._demultiplexer = demultiplexer
        self._parameters = ReadParameters(phred_offset, 0, settings.min_length, settings.max_length)
        read, mate, flanks, reversed_codes = np.zeros((4, 2 * MAX_READ_LENGTH + PADDING), np.uint8)
        max_tag_length = demultiplexer.tags.max_flank_length
        self._buffers = WindowBuffers(read, mate, flanks, reversed_codes, max_tag_length)

    def __call__(self, first: Records, second: Records, fate_counts: FateCounts) -> Words:
        keys = allocate_keys((first,), self._parameters.max_length)
        _process_windows(
            first, second, self._demultiplexer, self._parameters, self._buffers, keys, fate_counts
        )
        return keys


count_windows = partial(count_batch, WindowProcessor)


@kernel
def _process_windows(
    first: Records,
    second: Records,
    demultiplexer: Demultiplexer,
    parameters: ReadParameters,
    buffers: WindowBuffers,
    keys: Words,
    fate_counts: FateCounts,
) -> None:
    for row in range(len(keys)):
        key = keys[row]
        length = load_read(first, row, buffers.read)
        pcr, fate, site = _find_window(demultiplexer, length, second, row, buffers, key)
        if fate == KEPT:
            codes, length = buffers.read[site.start :], site.end - site.start
            if not (site.start and site.has_far_primer):  # the window does not span two primers
                length = min(length, parameters.max_length)
            elif site.strand:
                write_reverse_complement(codes, length, buffers.reversed_codes)
                codes = buffers.reversed_codes
            fate = write_sequence_key(key, pcr, codes, 0, length, parameters)
            fate_counts[pcr, REVERSED] += site.strand
        record_fate(fate_counts, key, pcr, fate, first, second, row)


@kernel
def _find_window(
    demultiplexer: Demultiplexer,
    length: int,
    mates: Records,
    row: int,
    buffers: WindowBuffers,
    key: Words,
) -> tuple[int, int, PrimerSite]:
    """Return the PCR, the fate and the primer site of `buffers.read[:length]`.

    An unassigned read gets the fate of the site that passed the most steps.
    """
    read, is_paired, fate, attempt = buffers.read, len(mates.spans) > 0, NO_PRIMER, 0
    while True:
        site = find_next_site(demultiplexer, read, length, attempt)
        attempt = site.next_attempt
        if not attempt:
            return NO_PCR, fate, site
        if not site.start:  # the primers are already trimmed
            tags = demultiplexer.tags
            pcr, fate = find_pcr(tags, site.primer_index, read, length, 0, length, key)
            return pcr, fate, site
        pcr, site_fate = NO_PCR, ONE_PRIMER
        far_flank = read[site.outer_end : length]
        if not is_paired or (site.has_far_primer and len(far_flank) >= buffers.max_tag_length):
            pcr, site_fate = _find_pcr_by_flanks(demultiplexer, site, far_flank, buffers, key)
        if is_paired and site_fate < UNUSED_TAG_PAIR:
            pcr, mate_fate = _find_pcr_by_mate(demultiplexer, site, mates, row, buffers, key)
            site_fate = max(site_fate, mate_fate)
        if site_fate == KEPT:
            return pcr, KEPT, site
        fate = max(fate, site_fate)


@rare_kernel
def _find_pcr_by_mate(
    demultiplexer: Demultiplexer,
    site: PrimerSite,
    mates: Records,
    row: int,
    buffers: WindowBuffers,
    key: Words,
) -> tuple[int, int]:
    """Return the PCR and fate, taking the far tag from before the second mate's near primer."""
    length = load_read(mates, row, buffers.mate)
    pattern = demultiplexer.patterns[site.primer_index, 1 - site.strand, NEAR]
    max_errors = demultiplexer.max_primer_errors
    for is_exact in (True, False):
        start, end = find_near_primer(buffers.mate, length, pattern, is_exact, max_errors)
        if end != NOT_FOUND:
            write_reverse_complement(buffers.mate, start, buffers.reversed_codes)
            far_flank = buffers.reversed_codes[:start]
            return _find_pcr_by_flanks(demultiplexer, site, far_flank, buffers, key)
    return NO_PCR, ONE_PRIMER


@kernel
def _find_pcr_by_flanks(
    demultiplexer: Demultiplexer,
    site: PrimerSite,
    far_flank: Bytes,
    buffers: WindowBuffers,
    key: Words,
) -> tuple[int, int]:
    """Return the PCR and fate, from the bases before the near primer and those of `far_flank`."""
    near_length = min(site.outer_start, buffers.max_tag_length)
    far_length = min(len(far_flank), buffers.max_tag_length)
    copy_codes(buffers.read, site.outer_start - near_length, near_length, buffers.flanks, 0)
    for index in range(far_length):
        buffers.flanks[near_length + index] = far_flank[index]
    flanks, length, boundary = buffers.flanks, near_length + far_length, near_length
    if site.strand:
        write_reverse_complement(flanks, length, buffers.reversed_codes)
        flanks, boundary = buffers.reversed_codes, far_length
    return find_pcr(demultiplexer.tags, site.primer_index, flanks, length, boundary, boundary, key)
