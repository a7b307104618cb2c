"""Dereplication: a hash table with linear probing, from variable-length keys to counts.

A key is an array of 64-bit words. Word 0 is the key's size in words, itself included, and a size of
0 marks a row without a key. For reads, word 1 is the PCR index and the rest is the packed sequence.
"""

from typing import NamedTuple

import numpy as np

from fyke.core.arrays import Indices
from fyke.core.compiled import kernel
from fyke.core.machine_words import HASH_MULTIPLIER, Words

_HALF_WORD_BITS = np.uint64(32)


class HashTable(NamedTuple):
    slots: Indices  # the offset of a key in `entries`, or 0; its length is a power of two
    entries: Words  # consecutive entries, each its index, its count and its key


class SequenceCounts(NamedTuple):
    """The entries of a `SequenceCounter`. Sequence i is `packed[offsets[i]:offsets[i + 1]]`."""

    read_counts: Indices
    pcr_indices: Indices
    offsets: Indices
    packed: Words


class SequenceCounter:
    """A `HashTable` that grows as keys are added. It is not thread-safe."""

    def __init__(self) -> None:
        self.table = HashTable(np.zeros(16, np.int64), np.zeros(0, np.uint64))
        self.key_count = 0
        self._word_count = 0

    def add_keys(self, keys: Words) -> Indices:
        """Count each row of `keys`, and return the index of its entry, or -1 if it has no key."""
        slots, entries = self.table
        max_word_count = self._word_count + int(keys[:, 0].sum()) + 2 * len(keys)
        if max_word_count > len(entries):
            entries = np.empty(2 * max_word_count, np.uint64)  # unwritten pages take no memory
            entries[: self._word_count] = self.table.entries[: self._word_count]
        max_key_count = self.key_count + len(keys)
        if 2 * max_key_count > len(slots):
            slots = np.zeros(4 << max_key_count.bit_length(), np.int64)
            _rehash_entries(HashTable(slots, entries), self._word_count)
        self.table = HashTable(slots, entries)
        indices = np.full(len(keys), -1)
        self._word_count, self.key_count = _insert_keys(
            self.table, self._word_count, self.key_count, keys, indices
        )
        return indices

    def get_counts(self) -> SequenceCounts:
        """Return the entries in the order of their insertion."""
        counts = SequenceCounts(
            read_counts=np.empty(self.key_count, np.int64),
            pcr_indices=np.empty(self.key_count, np.int64),
            offsets=np.zeros(self.key_count + 1, np.int64),
            packed=np.empty(self._word_count - 4 * self.key_count, np.uint64),
        )
        _copy_entries(self.table.entries, counts)
        return counts


@kernel
def find_entry(table: HashTable, key: Words) -> int:
    """Return the offset of the count of `key` in `table.entries`, or -1."""
    return int(table.slots[_find_slot(table, key)]) - 1


@kernel
def _find_slot(table: HashTable, key: Words) -> int:
    """Return the slot that holds `key`, or the free slot where it belongs."""
    size = np.int64(key[0])
    key_hash = np.uint64(0)
    for index in range(size):
        key_hash = (key_hash ^ key[index]) * HASH_MULTIPLIER
        key_hash ^= key_hash >> _HALF_WORD_BITS
    slot_mask = len(table.slots) - 1
    slot = np.int64((key_hash * HASH_MULTIPLIER) >> _HALF_WORD_BITS) & slot_mask
    while table.slots[slot]:
        offset, index = table.slots[slot], 0
        while index < size and table.entries[offset + index] == key[index]:
            index += 1
        if index == size:
            break
        slot = (slot + 1) & slot_mask
    return int(slot)


@kernel
def _insert_keys(
    table: HashTable, word_count: int, key_count: int, keys: Words, indices: Indices
) -> tuple[int, int]:
    """Return the new number of words used in `table.entries`, and the new number of keys."""
    for row in range(len(keys)):
        size = int(np.int64(keys[row, 0]))
        if size:
            slot = _find_slot(table, keys[row])
            if not table.slots[slot]:
                table.entries[word_count], table.entries[word_count + 1] = key_count, 0
                table.slots[slot] = word_count + 2
                for index in range(size):
                    table.entries[word_count + 2 + index] = keys[row, index]
                word_count += 2 + size
                key_count += 1
            table.entries[table.slots[slot] - 1] += np.uint64(1)
            indices[row] = table.entries[table.slots[slot] - 2]
    return word_count, key_count


@kernel
def _rehash_entries(table: HashTable, word_count: int) -> None:
    key_offset = 2
    while key_offset < word_count:
        table.slots[_find_slot(table, table.entries[key_offset:])] = key_offset
        key_offset += int(np.int64(table.entries[key_offset])) + 2


@kernel
def _copy_entries(entries: Words, output: SequenceCounts) -> None:
    start = 1
    for row in range(len(output.read_counts)):
        read_count, key_size, pcr_index = entries[start], entries[start + 1], entries[start + 2]
        output.read_counts[row], output.pcr_indices[row] = read_count, pcr_index
        sequence_size = int(np.int64(key_size)) - 2
        for index in range(sequence_size):
            output.packed[output.offsets[row] + index] = entries[start + 3 + index]
        output.offsets[row + 1] = output.offsets[row] + sequence_size
        start += 4 + sequence_size
