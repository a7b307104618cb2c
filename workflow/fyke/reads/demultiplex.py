"""Finds the primers of a read, orients it to the forward strand and assigns it to a PCR.

The near primer is the one at the read's 5' end, and the far primer is the other. A read is laid
out as spacer, tag, near primer, insert, far primer, tag, spacer.
"""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fyke.core.compiled import kernel, rare_kernel
from fyke.core.machine_words import Bytes, Words
from fyke.reads.bases import write_reverse_complement
from fyke.reads.fates import KEPT, NO_PRIMER, ONE_PRIMER
from fyke.reads.primer_copies import make_probes, skip_copies_after, skip_copies_before
from fyke.reads.tags import NO_PCR, TagTable, build_tag_table, find_pcr
from fyke.samplesheet.design import Primers, TagPair
from fyke.sequence.alphabet import reverse_complement
from fyke.sequence.primer_search import (
    NOT_FOUND,
    Pattern,
    compile_primer,
    find_exact,
    find_primer,
    get_primer_length,
)

MAX_EXACT_PRIMER_OFFSET = 20  # bases; a usual spacer and tag fit before it
NEAR, FAR = 0, 1
# Each pattern is followed by its extra bases, as in `PrimerMix.list_pairs`, and then its probes.
_EXTRA_BASES_INDEX = -3


class Demultiplexer(NamedTuple):
    """The primers and tags of one library, in the form that kernels take."""

    patterns: NDArray[np.uint64]  # indexed by primer pair, strand (1 is reverse), and NEAR or FAR
    tags: TagTable
    max_primer_errors: int
    may_nest: bool  # there are several primer mixes, and some PCR lacks a tag to tell them apart
    trims_copies: bool


class PrimerSite(NamedTuple):
    """The positions of one primer pair in a read.

    The near primer is `read[outer_start:start]`, the insert `read[start:end]`, and the far primer
    `read[end:outer_end]`. Without a far primer, `end` and `outer_end` are the read's length.
    A primer's range includes its further copies.
    """

    next_attempt: int  # where `find_next_site` resumes; 0 if no site was found
    primer_index: int
    strand: int
    outer_start: int
    start: int
    end: int
    outer_end: int
    has_far_primer: bool


class Amplicon(NamedTuple):
    """A read's PCR and the range of its insert, both valid only if `fate` is `KEPT`."""

    fate: int
    pcr: int
    is_reversed: bool
    start: int  # on the forward strand
    end: int


def build_demultiplexer(
    tag_pairs: Sequence[TagPair], max_primer_errors: int, trims_copies: bool = False
) -> Demultiplexer:
    mixes = [tag_pair.all_primers for tag_pair in tag_pairs]
    pairs_by_mix = {mix: list(mix.list_pairs().items()) for mix in set(mixes)}
    pairs = sorted({pair for pairs in pairs_by_mix.values() for pair in pairs}, key=repr)
    indices_by_mix = {mix: list(map(pairs.index, pairs_by_mix[mix])) for mix in pairs_by_mix}
    is_fully_tagged = all(pair.forward_tag and pair.reverse_tag for pair in tag_pairs)
    return Demultiplexer(
        np.array([_compile_patterns(*pair) for pair in pairs]),
        build_tag_table(tag_pairs, [indices_by_mix[mix] for mix in mixes]),
        max_primer_errors,
        may_nest=len(pairs_by_mix) > 1 and not is_fully_tagged,
        trims_copies=trims_copies,
    )


@cache
def _compile_patterns(primers: Primers, extra_base_counts: tuple[int, int]) -> list[list[Pattern]]:
    def compile_pattern(primer: str, extra_base_count: int) -> Pattern:
        suffix = np.array([extra_base_count, *make_probes(primer)], np.uint64)
        return np.concatenate([compile_primer(primer), suffix])

    ends = list(zip((primers.forward, primers.reverse), extra_base_counts, strict=True))
    return [
        [compile_pattern(*near), compile_pattern(reverse_complement(far), far_extra_base_count)]
        for near, (far, far_extra_base_count) in (ends, ends[::-1])
    ]


@kernel
def find_near_primer(
    read: Bytes, length: int, pattern: Pattern, is_exact: bool, max_errors: int
) -> tuple[int, int]:
    """Return the start and end of the near primer. The end is `NOT_FOUND` if there is none.

    With `is_exact`, only an exact match within `MAX_EXACT_PRIMER_OFFSET` bases is accepted.
    """
    primer_length = get_primer_length(pattern)
    if is_exact:
        end = find_exact(read[: min(length, MAX_EXACT_PRIMER_OFFSET + primer_length)], pattern)
        return end - primer_length, end
    start, end, _ = find_primer(read[:length], pattern, max_errors)
    return start, end


@kernel
def find_next_site(
    demultiplexer: Demultiplexer, read: Bytes, length: int, first_attempt: int
) -> PrimerSite:
    """Return the first primer site that an attempt from `first_attempt` onwards finds.

    The attempts take each primer pair on both strands with the exact search, which succeeds for
    almost every read, and then again with the approximate search. With a single primer pair, an
    exact match cancels the approximate attempts.
    """
    patterns, max_errors = demultiplexer.patterns, demultiplexer.max_primer_errors
    pair_count = len(patterns)
    attempt_count = 2 if pair_count == 1 and 0 < first_attempt <= 2 else 4 * pair_count
    for attempt in range(first_attempt, attempt_count):
        is_exact, strand = attempt < 2 * pair_count, attempt & 1
        primer_index = (attempt >> 1) - (0 if is_exact else pair_count)
        near = patterns[primer_index, strand, NEAR]
        if get_primer_length(near) == 0:  # the primers are already trimmed
            return PrimerSite(4 * pair_count, primer_index, 0, 0, 0, length, length, True)
        outer_start, start = find_near_primer(read, length, near, is_exact, max_errors)
        if start != NOT_FOUND:
            far = patterns[primer_index, strand, FAR]
            end, outer_end, _ = find_primer(read[start:length], far, max_errors)
            has_far = end != NOT_FOUND
            end, outer_end = (start + end, start + outer_end) if has_far else (length, length)
            site = PrimerSite(
                attempt + 1, primer_index, strand, outer_start, start, end, outer_end, has_far
            )
            if not (demultiplexer.may_nest and _is_nested(demultiplexer, read, length, site)):
                return _narrow_insert(demultiplexer, read, length, site)
    return PrimerSite(0, 0, 0, 0, 0, 0, 0, False)


@kernel
def _narrow_insert(
    demultiplexer: Demultiplexer, read: Bytes, length: int, site: PrimerSite
) -> PrimerSite:
    """Extend the primers of `site` over their copies, and over the extra bases of a primer mix."""
    attempt, primer_index, strand, outer_start, start, end, outer_end, has_far = site
    patterns, max_errors = demultiplexer.patterns, demultiplexer.max_primer_errors
    near, far = patterns[primer_index, strand, NEAR], patterns[primer_index, strand, FAR]
    if demultiplexer.trims_copies:
        outer_start = skip_copies_before(read, 0, outer_start, near, max_errors)
        start = skip_copies_after(read, start, end, near, max_errors)
        if has_far:
            # The search took the innermost exact copy, so only an adjacent one can remain.
            min_end = max(start, end - get_primer_length(far) - 1)
            end = skip_copies_before(read, min_end, end, far, max_errors)
            outer_end = skip_copies_after(read, outer_end, length, far, max_errors)
    start = min(start + int(np.int64(near[_EXTRA_BASES_INDEX])), end)
    end = max(end - int(np.int64(far[_EXTRA_BASES_INDEX])) * has_far, start)
    return PrimerSite(attempt, primer_index, strand, outer_start, start, end, outer_end, has_far)


@rare_kernel
def _is_nested(demultiplexer: Demultiplexer, read: Bytes, length: int, site: PrimerSite) -> bool:
    """Return whether another primer pair lies outside `site`, as MiFish does around Tele02."""
    patterns, max_errors = demultiplexer.patterns, demultiplexer.max_primer_errors
    tolerance = 2 * max_errors  # bases by which indels can extend a variant of the same primers
    if site.outer_start + length - site.outer_end <= tolerance:
        return False
    for primer_index in range(len(patterns)):
        for strand in range(2 if primer_index != site.primer_index else 0):
            near, far = patterns[primer_index, strand, NEAR], patterns[primer_index, strand, FAR]
            outer_start, start, error_count = find_primer(read[: site.start], near, max_errors)
            if outer_start != NOT_FOUND:
                far_start, far_end, _ = find_primer(read[start:length], far, max_errors)
                has_far = far_start != NOT_FOUND
                extension = site.outer_start - outer_start
                if has_far and site.has_far_primer:
                    extension += start + far_end - site.outer_end
                # A spacer can complete the outer primer by chance, but rarely without errors.
                if extension > tolerance + 2 * error_count and (has_far or not site.has_far_primer):
                    return True
    return False


@kernel
def demultiplex_read(
    demultiplexer: Demultiplexer, read: Bytes, length: int, reversed_read: Bytes, key: Words
) -> Amplicon:
    """Assign `read[:length]` to a PCR by the first primer site that has the tags of one.

    The forward strand of a reverse-strand read is written to `reversed_read`, and `key` is working
    memory. An unassigned read gets the fate of the site that passed the most steps.
    """
    fate, attempt = NO_PRIMER, 0
    while True:
        site = find_next_site(demultiplexer, read, length, attempt)
        attempt, primer_index, strand, outer_start, start, end, outer_end, has_far_primer = site
        if not attempt:
            return Amplicon(fate, NO_PCR, False, 0, 0)
        pcr, site_fate, forward = NO_PCR, ONE_PRIMER, read
        if has_far_primer:
            if strand:
                write_reverse_complement(read, length, reversed_read)
                forward, start, end = reversed_read, length - end, length - start
                outer_start, outer_end = length - outer_end, length - outer_start
            pcr, site_fate = find_pcr(
                demultiplexer.tags, primer_index, forward, length, outer_start, outer_end, key
            )
        if site_fate == KEPT:
            return Amplicon(KEPT, pcr, strand == 1, start, end)
        fate = max(fate, site_fate)
