"""The denoise job: turns the sequence counts of a shard into ASVs and their occurrences."""

from collections.abc import Iterator
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from fyke.core import schemas
from fyke.core.arrays import Indices, Mask, compute_offsets
from fyke.core.arrow import convert_to_arrow, convert_to_numpy, make_binary_array, make_string_array
from fyke.core.frames import write_parquet
from fyke.denoising.counts import PcrKey, index_pcrs, load_abundant_occurrences, stream_counts
from fyke.denoising.obiclean import compute_statuses
from fyke.denoising.occurrences import Occurrences
from fyke.reads.fates import FATES, KEPT, PCR_ERROR
from fyke.reads.packed import pack_sequences
from fyke.reads.settings import DenoiseSettings
from fyke.reference.barcodes import Reference
from fyke.sequence.alphabet import compute_sequence_id


def denoise_shard(
    counts_paths: list[Path],
    statistics_paths: list[Path],
    pcrs: list[tuple[str, str, int]],
    reference_path: Path | None,
    shard_index: int,
    shard_count: int,
    settings: DenoiseSettings,
    threads: int,
    variants_path: Path,
    occurrences_path: Path,
    error_rates_path: Path,
) -> None:
    """Denoise one shard, with about `1 / shard_count` of the reads of `pcrs`.

    Under the error model a shard is a range of batches, and under obiclean a range of PCRs.

    Parameters
    ----------
    counts_paths, statistics_paths
        The sequence counts and the read statistics of each reads job.
    pcrs
        The library, name and batch index of every PCR of the marker.
    reference_path
        The prepared reference, if the marker has one and the algorithm uses it.
    shard_index, shard_count
        The index of the shard, and the number of shards.
    variants_path
        The `VARIANTS` table to write: the sequences that are kept in at least one PCR.
    occurrences_path
        The `DENOISED` table to write: each sequence in each PCR, and its fate there.
    error_rates_path
        The `ERROR_RATES` table to write, which has no rows under obiclean.
    """
    keys = [(library, name) for library, name, _ in pcrs]
    indices_by_job, depths = index_pcrs(statistics_paths, keys)
    indices_by_path = dict(zip(counts_paths, indices_by_job, strict=True))
    has_model = settings.algorithm == "model"
    groups = np.array([pcr[2] for pcr in pcrs]) if has_model else np.arange(len(pcrs))
    group_starts = compute_offsets(np.bincount(groups, depths).astype(np.int64))
    is_in_shard = group_starts[groups] * shard_count // (depths.sum() + 1) == shard_index

    results, error_rates = [], []
    if has_model:
        from fyke.denoising.inference import infer_asvs  # obiclean does not need numba

        barcodes = _load_barcodes(reference_path)
        for batch, counts in _split_batches(indices_by_path, is_in_shard, groups):
            occurrences, rates = infer_asvs(counts, barcodes, threads)
            results.append(occurrences)
            error_rates += [(str(batch + 1), *row) for row in rates]
    else:
        results.append(_run_obiclean(indices_by_path, is_in_shard, settings))
    _write_occurrences(Occurrences.join(results), keys, variants_path, occurrences_path)
    _write_error_rates(error_rates, error_rates_path)


def _write_error_rates(rows: list[tuple[Any, ...]], path: Path) -> None:
    columns = {}
    for index, field in enumerate(schemas.ERROR_RATES):
        values = [row[index] for row in rows]
        is_rate = pa.types.is_floating(field.type)
        columns[field.name] = np.array(values, float) if is_rate else make_string_array(values)
    write_parquet(path, columns, schemas.ERROR_RATES)


def _load_barcodes(reference_path: Path | None) -> pa.Array:
    """Return the packed barcodes of a prepared reference, except those with ambiguity codes."""
    barcodes = set(Reference.load(reference_path).sequences if reference_path else ())
    return make_binary_array(
        *pack_sequences([bases for bases in barcodes if not bases.strip("ACGT")])
    )


def _split_batches(
    indices_by_path: dict[Path, Indices], is_in_shard: Mask, batches: Indices
) -> Iterator[tuple[int, pa.Table]]:
    """Yield the index and the counts of each batch of the shard that has reads."""
    counts = pa.Table.from_batches(stream_counts(indices_by_path, is_in_shard), schemas.COUNTS)
    row_batches = batches[convert_to_numpy(counts["pcr"])]
    for batch in np.flatnonzero(np.bincount(row_batches)).tolist():
        is_selected = row_batches == batch
        yield batch, counts if is_selected.all() else counts.filter(convert_to_arrow(is_selected))


def _run_obiclean(
    indices_by_path: dict[Path, Indices], is_in_shard: Mask, settings: DenoiseSettings
) -> Occurrences:
    loaded = load_abundant_occurrences(indices_by_path, is_in_shard, settings.min_count)
    is_error = compute_statuses(*loaded, settings.ratio) == "i"
    return Occurrences(*loaded, np.where(is_error, PCR_ERROR, KEPT))


def _write_occurrences(
    occurrences: Occurrences, keys: list[PcrKey], variants_path: Path, occurrences_path: Path
) -> None:
    sequences, sequence_indices, pcr_indices, read_counts, fates = occurrences
    ids = make_string_array([compute_sequence_id(sequence) for sequence in sequences])
    libraries, pcr_names = map(make_string_array, zip(*keys, strict=True))
    columns = {
        "id": ids.take(convert_to_arrow(sequence_indices)),
        "library": libraries.take(convert_to_arrow(pcr_indices)),
        "pcr": pcr_names.take(convert_to_arrow(pcr_indices)),
        "reads": read_counts,
        "fate": make_string_array(FATES).take(convert_to_arrow(fates)),
    }
    write_parquet(occurrences_path, columns, schemas.DENOISED)

    totals = np.bincount(sequence_indices, read_counts * (fates == KEPT), len(ids))
    is_variant = totals > 0
    columns = {
        "id": ids.filter(convert_to_arrow(is_variant)),
        "sequence": make_string_array(compress(sequences, is_variant)),
        "reads": totals[is_variant].astype(np.int64),
    }
    write_parquet(variants_path, columns, schemas.VARIANTS)
