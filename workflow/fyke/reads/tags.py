"""Looks up the PCR of a read by its pair of tags.

A tag is the bases outside its primer and any linker, and must match exactly. If a read ends inside
one tag, the part that was read and the other tag decide, provided that they match only one PCR.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from fyke.core.arrays import Indices
from fyke.core.compiled import kernel
from fyke.core.machine_words import Bytes, Words
from fyke.reads.bases import PADDING, pack_word
from fyke.reads.counter import HashTable, SequenceCounter, find_entry
from fyke.reads.fates import KEPT, UNKNOWN_TAG, UNUSED_TAG_PAIR
from fyke.samplesheet.design import TagPair
from fyke.sequence.alphabet import reverse_complement
from fyke.sequence.primer_search import to_codes

NO_PCR = -1
TAG_KEY_SIZE = 4  # words
_TRUNCATED_FLAG = 64  # added to the length of a tag inside which the read ends
_AMBIGUOUS_LENGTH = 128  # replaces the length of a tag with an N, so that it matches no key
_MULTIPLE_PCRS = 2**32  # the value of a key that matches more than one PCR

PackedTag = tuple[int, np.uint64]  # the flagged length and the packed bases


class TagTable(NamedTuple):
    # Rows of the primer pair's index, both tag lengths and both linker lengths; longest tags first.
    layouts: Indices
    table: HashTable  # holds PCR indices instead of counts
    max_flank_length: int  # of a tag with its linker


def build_tag_table(tag_pairs: Sequence[TagPair], primer_indices: Sequence[list[int]]) -> TagTable:
    """Index the tags of each PCR, and every truncation of either tag.

    `primer_indices` gives the indices of each PCR's primer pairs.
    """
    pcrs_by_key: dict[tuple[int, PackedTag, PackedTag], set[int]] = defaultdict(set)
    layouts: set[tuple[int, ...]] = set()
    pack_tag, pack_context = cache(_pack_tag_string), cache(_pack_context)
    for pcr, (tag_pair, indices) in enumerate(zip(tag_pairs, primer_indices, strict=True)):
        forward, reverse = tag_pair.forward_tag, reverse_complement(tag_pair.reverse_tag)
        linkers = [length or 0 for length in tag_pair.linker_lengths]
        layouts.update((index, len(forward), len(reverse), *linkers) for index in indices)
        for left, right in _list_truncations(forward, reverse):
            packed_tags = pack_tag(left, len(forward)), pack_tag(right, len(reverse))
            for index in indices:
                pcrs_by_key[pack_context(index, *linkers), *packed_tags].add(pcr)
    keys = np.empty((len(pcrs_by_key), TAG_KEY_SIZE), np.uint64)
    for key, fields in zip(keys, pcrs_by_key, strict=True):
        _write_tag_key(key, *fields)
    counter = SequenceCounter()
    counter.add_keys(keys)
    # The keys are distinct and of one size, so their counts are in order at a fixed stride.
    values = counter.table.entries[1 :: TAG_KEY_SIZE + 2][: len(keys)]
    values[:] = [min(pcrs) if len(pcrs) == 1 else _MULTIPLE_PCRS for pcrs in pcrs_by_key.values()]
    longest_first = sorted(layouts, key=lambda layout: (-layout[1] - layout[2], layout))
    rows = np.array(longest_first, np.int64)
    return TagTable(rows, counter.table, int((rows[:, 1:3] + rows[:, 3:]).max()))


def _list_truncations(forward: str, reverse: str) -> Iterator[tuple[str, str]]:
    yield forward, reverse
    if forward and reverse:
        yield from ((forward[start:], reverse) for start in range(1, len(forward) + 1))
        yield from ((forward, reverse[:end]) for end in range(len(reverse)))


def _pack_tag_string(bases: str, tag_length: int) -> PackedTag:
    length, packed = _pack_tag(to_codes(bases + "A" * PADDING), 0, len(bases), tag_length)
    return length, np.uint64(packed)


@kernel
def _pack_tag(codes: Bytes, start: int, length: int, tag_length: int) -> PackedTag:
    """Pack the `length` bases that were read of a tag of `tag_length` bases."""
    packed, is_unambiguous = pack_word(codes, start, length)
    flagged_length = length + _TRUNCATED_FLAG * (length < tag_length)
    return (flagged_length if is_unambiguous else _AMBIGUOUS_LENGTH), packed


@kernel
def _pack_context(primer_index: int, left_linker_length: int, right_linker_length: int) -> int:
    return primer_index << 16 | left_linker_length << 8 | right_linker_length


@kernel
def _write_tag_key(key: Words, context: int, left: PackedTag, right: PackedTag) -> None:
    key[0], key[1] = TAG_KEY_SIZE, context << 16 | left[0] << 8 | right[0]
    key[2], key[3] = left[1], right[1]


@kernel
def _find_tag_entry(
    tags: TagTable, key: Words, context: int, left: PackedTag, right: PackedTag
) -> int:
    _write_tag_key(key, context, left, right)
    return find_entry(tags.table, key)


@kernel
def find_pcr(
    tags: TagTable, primer_index: int, codes: Bytes, length: int, start: int, end: int, key: Words
) -> tuple[int, int]:
    """Look up the tags on both sides of an amplicon.

    Parameters
    ----------
    codes, length
        A read on the forward strand, and its number of bases.
    start, end
        The range of the read that holds both primers and the insert.
    key
        Working memory of at least `TAG_KEY_SIZE` words.

    Returns
    -------
    pcr, fate
        The PCR index and `KEPT`, or `NO_PCR` and either `UNUSED_TAG_PAIR` or `UNKNOWN_TAG`.
    """
    unread_tag = (_TRUNCATED_FLAG, np.uint64(0))
    is_left_known = is_right_known = False
    for layout in range(len(tags.layouts)):
        if tags.layouts[layout, 0] == primer_index:
            left_tag_length, right_tag_length = tags.layouts[layout, 1], tags.layouts[layout, 2]
            left_linker, right_linker = tags.layouts[layout, 3], tags.layouts[layout, 4]
            context = _pack_context(primer_index, left_linker, right_linker)
            left_end, right_start = max(start - left_linker, 0), min(end + right_linker, length)
            left_length = min(left_tag_length, left_end)
            right_length = min(right_tag_length, length - right_start)
            left = _pack_tag(codes, left_end - left_length, left_length, left_tag_length)
            right = _pack_tag(codes, right_start, right_length, right_tag_length)
            entry = _find_tag_entry(tags, key, context, left, right)
            if entry >= 0 and tags.table.entries[entry] != _MULTIPLE_PCRS:
                return int(np.int64(tags.table.entries[entry])), KEPT
            is_left_known |= _find_tag_entry(tags, key, context, left, unread_tag) >= 0
            is_right_known |= _find_tag_entry(tags, key, context, unread_tag, right) >= 0
    return NO_PCR, UNUSED_TAG_PAIR if is_left_known and is_right_known else UNKNOWN_TAG
