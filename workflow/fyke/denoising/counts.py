"""Reads a shard's part of the sequence counts that the reads jobs wrote."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from fyke.core import schemas
from fyke.core.arrays import Indices, Mask
from fyke.core.arrow import combine_chunks, convert_to_arrow, convert_to_numpy
from fyke.reads.packed import unpack_sequences
from fyke.reads.statistics import load_statistics

PcrKey = tuple[str, str]  # the names of the library and of the PCR
READ_BATCH_SIZE = 250_000  # rows


def index_pcrs(statistics_paths: list[Path], pcrs: list[PcrKey]) -> tuple[list[Indices], Indices]:
    """Map the PCR indices of each reads job to indices into `pcrs`.

    Returns
    -------
    indices_by_job
        For each job, the index of each of its PCRs, or -1 for a PCR of another marker.
    depths
        The number of kept reads of each of `pcrs`.
    """
    index_by_key = {key: index for index, key in enumerate(pcrs)}
    indices_by_job = []
    depths = np.zeros(len(pcrs) + 1, np.int64)  # the last element receives the other markers
    for path in statistics_paths:
        entries = [(entry, pcr) for entry in load_statistics([path]) for pcr in entry.pcrs]
        indices = np.array([index_by_key.get((entry.library, pcr), -1) for entry, pcr in entries])
        depths[indices] = [entry.fates[pcr].get("kept", 0) for entry, pcr in entries]
        indices_by_job.append(indices)
    return indices_by_job, depths[:-1]


def load_abundant_occurrences(
    indices_by_path: dict[Path, Indices], is_in_shard: Mask, min_count: int
) -> tuple[list[str], Indices, Indices, Indices]:
    """Load a shard's occurrences of the sequences with at least `min_count` reads in all shards.

    Only the shard's own counts are held in memory. Those of other shards are streamed.

    Returns
    -------
    sequences
        The distinct sequences.
    sequence_indices, pcr_indices, read_counts
        The occurrences in no particular order, each of shape (occurrence_count,).
    """
    batches = stream_counts(indices_by_path, is_in_shard)
    table = pa.Table.from_batches(batches, schemas.COUNTS)
    encoded = combine_chunks(table["packed"].dictionary_encode())
    packed, sequence_indices = encoded.dictionary, convert_to_numpy(encoded.indices)
    pcr_indices, read_counts = convert_to_numpy(table["pcr"]), convert_to_numpy(table["reads"])
    del table
    totals = np.bincount(sequence_indices, read_counts, len(packed))
    if min_count > 1:
        # Each lookup hashes the shard's sequences again, so look up at least as many at a time.
        batches = stream_counts(indices_by_path, ~is_in_shard)
        for other in _group_batches(batches, len(packed)):
            matches = pc.index_in(other["packed"], packed)
            match_counts = convert_to_numpy(other["reads"].filter(matches.is_valid()))
            totals += np.bincount(convert_to_numpy(matches.drop_null()), match_counts, len(packed))
    is_abundant = totals >= min_count
    sequences = unpack_sequences(packed.filter(convert_to_arrow(is_abundant)).to_pylist())
    new_indices = np.cumsum(is_abundant) - 1
    rows = is_abundant[sequence_indices]
    return sequences, new_indices[sequence_indices[rows]], pcr_indices[rows], read_counts[rows]


def stream_counts(
    indices_by_path: dict[Path, Indices], is_selected: Mask
) -> Iterator[pa.RecordBatch]:
    """Yield the counts of the selected PCRs, with `pcr` as an index into `is_selected`."""
    for path, indices in indices_by_path.items():
        is_included = (indices >= 0) & is_selected[indices]
        if not is_included.any():
            continue
        for batch in pq.ParquetFile(path).iter_batches(READ_BATCH_SIZE, use_threads=False):
            local_indices = convert_to_numpy(batch["pcr"])
            columns = [convert_to_arrow(indices[local_indices]), *batch.columns[1:]]
            batch = pa.RecordBatch.from_arrays(columns, schema=schemas.COUNTS)
            if not is_included.all():
                batch = batch.filter(convert_to_arrow(is_included[local_indices]))
            yield batch


def _group_batches(batches: Iterator[pa.RecordBatch], min_row_count: int) -> Iterator[pa.Table]:
    group, row_count = [], 0
    for batch in batches:
        group.append(batch)
        row_count += len(batch)
        if row_count >= min_row_count:
            yield pa.Table.from_batches(group)
            group, row_count = [], 0
    if group:
        yield pa.Table.from_batches(group)
