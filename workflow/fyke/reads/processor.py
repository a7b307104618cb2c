"""Takes a chunk of reads through merging, demultiplexing and the length filter."""

from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from fyke.core.compiled import kernel, rare_kernel
from fyke.core.machine_words import Bytes, Words
from fyke.reads.bases import BASES_PER_WORD, pack_sequence, write_reverse_complement
from fyke.reads.demultiplex import Amplicon, Demultiplexer, demultiplex_read
from fyke.reads.fates import (
    AMBIGUOUS_BASE,
    FATES,
    KEPT,
    ONE_PRIMER,
    POLY_G,
    TOO_LONG,
    TOO_SHORT,
    UNMERGED,
)
from fyke.reads.join import MIN_HALF_LENGTH, SPACER_LENGTH, concatenate_mates, excludes_overlap
from fyke.reads.merge import MergeBuffers, get_mates, make_merge_buffers, merge_pair
from fyke.reads.packed import JUNCTION_SHIFT
from fyke.reads.records import BASES_START, LENGTH, QUALITIES_START, Records, load_read
from fyke.reads.settings import ReadSettings
from fyke.reads.tags import NO_PCR, TAG_KEY_SIZE
from fyke.reads.uncertainty import BITS_PER_WORD, flag_qualities, pack_flags
from fyke.sequence.alphabet import A

# Of shape (pcr_count + 1, fate_count + 1). The last row, NO_PCR, counts the reads of no PCR. The
# last column, REVERSED, counts the assigned reads that came from the reverse strand.
FateCounts = NDArray[np.int64]
REVERSED = len(FATES)
MIN_POLY_G_FRACTION = 0.9
_LOWER_CASE_G, _LOWER_CASE_BIT = ord("g"), 0x20


class ReadProcessor(Protocol):
    """Converts reads to the sequences that are counted. Each thread has its own."""

    flags_uncertain_calls: bool  # whether each key is followed by the mask of `pack_flags`

    def __call__(self, first: Records, second: Records, fate_counts: FateCounts) -> Words:
        """Add each read to `fate_counts`, and return a row with its `SequenceCounter` key."""
        ...


class ReadParameters(NamedTuple):
    """The settings that kernels take. Lengths are in bases."""

    phred_offset: int
    min_overlap: int
    min_length: int
    max_length: int
    joins_mates: bool = False


class InsertProcessor:
    """A `ReadProcessor` for the insert between the primers of a pair or a single read."""

    flags_uncertain_calls = True

    def __init__(
        self, demultiplexer: Demultiplexer, settings: ReadSettings, phred_offset: int
    ) -> None:
        self._demultiplexer = demultiplexer
        self._parameters = ReadParameters(
            phred_offset,
            settings.min_overlap,
            settings.min_length,
            settings.max_length,
            settings.join_mates,
        )
        self._buffers = make_merge_buffers()

    def __call__(self, first: Records, second: Records, fate_counts: FateCounts) -> Words:
        keys = allocate_keys((first, second), self._parameters.max_length)
        _process_inserts(
            first, second, self._demultiplexer, self._parameters, self._buffers, keys, fate_counts
        )
        return keys


def allocate_keys(mates: tuple[Records, ...], max_length: int) -> Words:
    """Return a row for each read, wide enough for a tag key, or an insert key and its mask."""
    joined_length = sum(int(mate.spans[:, LENGTH].max(initial=0)) for mate in mates)
    length = min(joined_length + SPACER_LENGTH, max_length)
    width = TAG_KEY_SIZE + length // BASES_PER_WORD + length // BITS_PER_WORD + 1
    return np.empty((len(mates[0].spans), width), np.uint64)


@kernel
def _process_inserts(
    first: Records,
    second: Records,
    demultiplexer: Demultiplexer,
    parameters: ReadParameters,
    buffers: MergeBuffers,
    keys: Words,
    fate_counts: FateCounts,
) -> None:
    phred_offset, min_overlap = parameters.phred_offset, parameters.min_overlap
    read, reversed_read, is_paired = buffers.merged, buffers.first, len(second.spans) > 0
    for row in range(len(keys)):
        key, junction = keys[row], 0  # the offset of the spacer between joined mates
        if is_paired:
            length = merge_pair(first, second, row, phred_offset, min_overlap, buffers)
            if not length and parameters.joins_mates:
                mates = get_mates(first, second, row, phred_offset, buffers)
                if excludes_overlap(mates, buffers):
                    junction, length = len(mates.first_qualities), concatenate_mates(mates, buffers)
        else:
            length = load_read(first, row, read)
            qualities = first.text[first.spans[row, QUALITIES_START] :][:length]
            flag_qualities(qualities, phred_offset, buffers.flags)
        fate, pcr = UNMERGED, NO_PCR
        if length or not is_paired:
            amplicon = demultiplex_read(demultiplexer, read, length, reversed_read, key)
            forward = reversed_read if amplicon.is_reversed else read
            if junction:
                amplicon, junction = _locate_junction(amplicon, forward, length, junction)
            fate, pcr, is_reversed, start, end = amplicon
            if fate == KEPT:
                fate = write_sequence_key(key, pcr, forward, start, end - start, parameters)
                fate_counts[pcr, REVERSED] += is_reversed
                if fate == KEPT:
                    key[2] |= np.uint64(junction << JUNCTION_SHIFT)
                    if is_reversed:
                        write_reverse_complement(buffers.flags, length, buffers.second)
                    flags = buffers.second if is_reversed else buffers.flags
                    pack_flags(flags, start, end - start, key[np.int64(key[0]) :])
        record_fate(fate_counts, key, pcr, fate, first, second, row)


@rare_kernel
def _locate_junction(
    amplicon: Amplicon, forward: Bytes, length: int, first_length: int
) -> tuple[Amplicon, int]:
    """Return the amplicon of concatenated mates, and the offset of their spacer in its insert.

    The pair is `UNMERGED` unless each mate has a primer. The spacer in `forward` becomes packable.
    """
    unmerged = Amplicon(UNMERGED, NO_PCR, False, 0, 0)
    if amplicon.fate != KEPT:
        return (unmerged if amplicon.fate <= ONE_PRIMER else amplicon), 0
    start = length - first_length - SPACER_LENGTH if amplicon.is_reversed else first_length
    shorter_half = min(start - amplicon.start, amplicon.end - start - SPACER_LENGTH)
    if not amplicon.start or shorter_half < MIN_HALF_LENGTH:
        return unmerged, 0
    forward[start : start + SPACER_LENGTH] = np.uint8(A)
    return amplicon, start - amplicon.start


@kernel
def record_fate(
    counts: FateCounts, key: Words, pcr: int, fate: int, first: Records, second: Records, row: int
) -> None:
    """Count a read's fate. A discarded read loses its key, and is tested for poly-G."""
    if fate != KEPT:
        key[0] = 0
        if fate <= ONE_PRIMER and (_is_poly_g(first, row) or _is_poly_g(second, row)):
            pcr, fate = NO_PCR, POLY_G
    counts[pcr, fate] += 1


@kernel
def _is_poly_g(mate: Records, row: int) -> bool:
    if not len(mate.spans):
        return False
    start, length, g_count = mate.spans[row, BASES_START], mate.spans[row, LENGTH], 0
    for base in mate.text[start : start + length]:
        g_count += (base | _LOWER_CASE_BIT) == _LOWER_CASE_G
    return bool(g_count > MIN_POLY_G_FRACTION * length)


@kernel
def write_sequence_key(
    key: Words, pcr: int, codes: Bytes, start: int, length: int, parameters: ReadParameters
) -> int:
    """Return the fate of the `length` bases from `start`, and write their key if it is `KEPT`."""
    if length < parameters.min_length:
        return TOO_SHORT
    if length > parameters.max_length:
        return TOO_LONG
    word_count = pack_sequence(codes, start, length, key[2:])
    key[0], key[1] = 2 + word_count, pcr
    return KEPT if word_count else AMBIGUOUS_BASE
