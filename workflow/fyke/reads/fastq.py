"""Streams FASTQ files in chunks of records, keeping mates synchronised across threads."""

import hashlib
import io
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from threading import Lock, get_ident
from typing import Any, Self

import numpy as np
from xopen import xopen

from fyke.core.arrays import expand_ranges
from fyke.core.content import READ_ERRORS
from fyke.core.errors import DataError, make_input_error
from fyke.core.machine_words import WORD_SIZE
from fyke.reads.records import (
    BASES_START,
    LENGTH,
    NAME_END,
    NAME_START,
    PARSE_ERRORS,
    QUALITIES_START,
    READ_TOO_LONG,
    SPAN_COLUMNS,
    Records,
    find_name_mismatch,
    index_records,
)
from fyke.samplesheet.design import Lane

QUALITY_SAMPLE_SIZE = 256  # reads
MAX_QUALITY_BIN_COUNT = 8
TRUNCATION_REMEDY = "Download or copy the file again"


class ChunkBuffer:
    """One thread's memory for a chunk. Reusing it keeps the text in that core's cache."""

    def __init__(self, chunk_size: int) -> None:
        self.text = np.zeros(0, np.uint8)
        self.spans = np.empty((chunk_size, len(SPAN_COLUMNS)), np.int32)

    def reserve(self, size: int) -> None:
        """Grow `text` to at least `size` bytes and a word of padding, keeping its contents."""
        if len(self.text) < size + WORD_SIZE:
            self.text = np.concatenate([self.text, np.zeros(size + WORD_SIZE, np.uint8)])


@lru_cache(maxsize=64)
def _get_buffers(thread_id: int, chunk_size: int) -> tuple[ChunkBuffer, ChunkBuffer]:
    """Return a thread's buffers for both mates. New ones would cost more than a small file."""
    return ChunkBuffer(chunk_size), ChunkBuffer(chunk_size)


class _ChecksummedFile(io.FileIO):
    """A file that computes its checksum while it is read, so that it is read only once."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self.sha256 = hashlib.sha256()
        self.byte_count = 0

    # `FileIO.read` would bypass `readinto`.
    read = io.RawIOBase.read  # type: ignore[assignment]

    def readinto(self, buffer: Any) -> int:
        size = super().readinto(buffer) or 0
        self.sha256.update(memoryview(buffer)[:size])
        self.byte_count += size
        return size


class FastqReader(ExitStack):
    """A context manager that reads one FASTQ file, plain or compressed. It is not thread-safe."""

    def __init__(self, path: Path) -> None:
        super().__init__()
        self.path = path
        self.record_count = 0
        self._unparsed = np.zeros(0, np.uint8)
        self._mean_record_size = 256.0
        self._is_exhausted = False

    def __enter__(self) -> Self:
        try:
            self.raw_file = self.enter_context(_ChecksummedFile(self.path))
        except OSError as error:
            remedy = "Check its path in the sheet"
            raise make_input_error(self.path, str(error.strerror), remedy) from None
        buffered_file = self.enter_context(io.BufferedReader(self.raw_file))
        self._stream: Any = self.enter_context(xopen(buffered_file, "rb", threads=0))
        return self

    def read_chunk(self, buffer: ChunkBuffer) -> Records:
        """Fill `buffer` with the next records. It is not full only at the end of the file."""
        chunk_size, count, offset, text_size = len(buffer.spans), 0, 0, len(self._unparsed)
        buffer.reserve(text_size)
        buffer.text[:text_size] = self._unparsed
        while True:
            added, offset, error = index_records(
                buffer.text, offset, text_size, buffer.spans[count:]
            )
            count += added
            if error == READ_TOO_LONG:
                remedy = "Give short-read amplicon data, or filter the longer reads out"
                raise self._make_error(count, PARSE_ERRORS[error], remedy)
            if error:
                remedy = "Check the file, or copy it again"
                raise self._make_error(count, PARSE_ERRORS[error], remedy)
            if count == chunk_size or self._is_exhausted:
                break
            missing_size = int((chunk_size - count + 2) * self._mean_record_size)
            try:
                text_size += self._read_text(buffer, text_size, missing_size)
            except READ_ERRORS as read_error:
                cause = f"the file is cut off or damaged ({read_error})"
                raise self._make_error(count, cause, TRUNCATION_REMEDY) from None
        if count < chunk_size and offset < text_size:
            cause = "the file ends inside a record, so it is cut off"
            raise self._make_error(count, cause, TRUNCATION_REMEDY)
        self._unparsed = buffer.text[offset:text_size].copy()
        self._mean_record_size = offset / count if count else self._mean_record_size
        self.record_count += count
        return Records(buffer.text, buffer.spans[:count])

    def _read_text(self, buffer: ChunkBuffer, offset: int, size: int) -> int:
        """Write up to `size` bytes to `buffer.text` at `offset`, and return their number."""
        buffer.reserve(offset + size)
        if byte_count := self._stream.readinto(buffer.text[offset : offset + size].data):
            return int(byte_count)
        self._is_exhausted = True
        buffer.text[offset] = ord("\n")  # the last line may be unterminated
        return 1

    def _make_error(self, row: int, cause: str, remedy: str) -> DataError:
        return make_input_error(self.path, cause, remedy, f"record {self.record_count + row + 1:,}")


class LaneReader(ExitStack):
    """A context manager that distributes the reads of a file, or a pair of files, to threads.

    With `is_interleaved`, the two mates of each pair follow each other in the lane's one file.
    """

    def __init__(self, lane: Lane, is_interleaved: bool = False) -> None:
        super().__init__()
        self._is_interleaved = is_interleaved
        self.files = [FastqReader(path) for path in lane.files]
        self._locks = [Lock(), Lock()]
        self._is_stopped = False
        self._reported_byte_count = 0

    def __enter__(self) -> Self:
        for file in self.files:
            self.enter_context(file)
        return self

    def stop(self) -> None:
        """End every thread's `read_chunks` at its next read."""
        self._is_stopped = True

    def count_new_bytes(self) -> int:
        """Return the number of bytes read from disk since the previous call."""
        previous_count = self._reported_byte_count
        self._reported_byte_count = sum(file.raw_file.byte_count for file in self.files)
        return self._reported_byte_count - previous_count

    def read_chunks(self, chunk_size: int) -> Iterator[tuple[Records, Records]]:
        """Yield the first and second mates of chunks that no other thread receives.

        For single-end reads the second has no records. Each chunk overwrites the previous one.
        """
        buffers = _get_buffers(get_ident(), chunk_size * (1 + self._is_interleaved))
        while (mates := self._read_mates(*buffers)) and len(mates[0].spans):
            yield mates

    def _read_mates(
        self, first_buffer: ChunkBuffer, second_buffer: ChunkBuffer
    ) -> tuple[Records, Records] | None:
        # Hand-over-hand locking keeps the mates synchronised while two threads decompress at once.
        with self._locks[0]:
            first_record_index = self.files[0].record_count
            first = self._read_chunk(self.files[0], first_buffer)
            if first and self._is_interleaved:
                return self._deinterleave(first, first_record_index)
            if first is None or len(self.files) == 1:
                return first and (first, Records(first.text, first.spans[:0]))
            self._locks[1].acquire()
        try:
            second = self._read_chunk(self.files[1], second_buffer)
        finally:
            self._locks[1].release()
        if second is None:
            return None
        self._check_pairing(first, second, first_record_index)
        return first, second

    def _deinterleave(self, records: Records, first_record_index: int) -> tuple[Records, Records]:
        first, second = (Records(records.text, records.spans[mate::2].copy()) for mate in (0, 1))
        row = find_name_mismatch(first, second)
        if row < 0 and len(first.spans) == len(second.spans):
            return first, second
        self.stop()
        row = len(second.spans) if row < 0 else row
        cause = f"the mates alternate in this file, but {get_read_name(first, row)!r} has none"
        remedy = "Split the file into mates and orphans, as `fasterq-dump --split-3` does"
        location = f"record {first_record_index + 2 * row + 1:,}"
        raise make_input_error(self.files[0].path, cause, remedy, location)

    def _read_chunk(self, file: FastqReader, buffer: ChunkBuffer) -> Records | None:
        if self._is_stopped:
            return None
        try:
            return file.read_chunk(buffer)
        except BaseException:
            self.stop()  # before the lock is released, since the file's state is now invalid
            raise

    def _check_pairing(self, first: Records, second: Records, first_record_index: int) -> None:
        counts = [len(first.spans), len(second.spans)]
        row = find_name_mismatch(first, second)
        if row >= 0:
            names = " against ".join(repr(get_read_name(mate, row)) for mate in (first, second))
            cause = f"the mates are out of step: {names}"
        elif counts[0] != counts[1]:
            row = min(counts)
            cause = f"{self.files[counts.index(row)].path.name} ends, but its mate has more reads"
        else:
            return
        paths = " and ".join(str(file.path) for file in self.files)
        remedy = (
            "Check that the sheet pairs the right files, and that neither was filtered or cut off"
        )
        raise make_input_error(paths, cause, remedy, f"record {first_record_index + row + 1:,}")


def get_read_name(records: Records, row: int) -> str:
    """Return a record's header up to its first space, shortened to 100 bytes."""
    header = records.text[records.spans[row, NAME_START] : records.spans[row, NAME_END]]
    return header[:100].tobytes().decode(errors="replace").partition(" ")[0]


def read_first_bases(lane: Lane, record_count: int) -> list[str]:
    """Return the bases of the first `record_count` records of each file, in upper case."""
    with LaneReader(lane) as reader:
        mates = next(reader.read_chunks(record_count), ())
    return [
        text[start : start + length].tobytes().upper().decode("latin-1")
        for text, spans in mates
        for start, length in spans[:, [BASES_START, LENGTH]].tolist()
    ]


@dataclass(frozen=True)
class QualityEncoding:
    phred_offset: int
    is_binned: bool  # the instrument reports only a few distinct quality scores


def detect_quality_encoding(lane: Lane) -> QualityEncoding:
    """Infer the encoding from the quality characters of the first reads of `lane`."""
    with LaneReader(lane) as reader:
        mates = next(reader.read_chunks(QUALITY_SAMPLE_SIZE), ())
    is_used = np.zeros(256, np.bool_)
    for text, spans in mates:
        starts = spans[:, QUALITIES_START].astype(np.int64)
        _, offsets = expand_ranges(starts, starts + spans[:, LENGTH])
        is_used[text[offsets]] = True
    characters = np.flatnonzero(is_used)
    if not len(characters):
        return QualityEncoding(33, is_binned=False)
    # As Phred+33, such a run would have no score below Q26 and a maximum between Q52 and Q77.
    is_phred_64 = characters[0] >= ord(";") and ord("U") <= characters[-1] <= ord("n")
    return QualityEncoding(64 if is_phred_64 else 33, len(characters) <= MAX_QUALITY_BIN_COUNT)
