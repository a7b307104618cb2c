"""The reads job: FASTQ files in, counts of distinct sequences and read statistics out."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from fyke.core.arrow import convert_to_arrow, convert_to_numpy, make_binary_array
from fyke.core.atomic import atomic_path
from fyke.core.machine_words import WORD_SIZE
from fyke.core.progress import ProgressFile
from fyke.core.schemas import COUNTS
from fyke.reads.fates import FATES, KEPT, UNMERGED
from fyke.reads.joined_counts import standardise_joined_sequences
from fyke.reads.library import LibraryCounts, ProcessorFactory, count_library
from fyke.reads.packed import JUNCTION_SHIFT, LENGTH_MASK
from fyke.reads.processor import REVERSED, InsertProcessor
from fyke.reads.settings import ReadSettings
from fyke.reads.statistics import ReadStatistics, save_statistics
from fyke.samplesheet.design import Library

MIN_NOTED_JOINED_FRACTION = 0.01  # of the kept reads; almost any library has a few joined pairs


def count_batch(
    make_processor: ProcessorFactory,
    libraries: list[Library],
    settings: ReadSettings,
    threads: int,
    progress_path: Path,
    counts_path: Path,
    statistics_path: Path,
) -> None:
    """Demultiplex the reads of `libraries`, and count the distinct sequences of each PCR.

    The threads share one large library, or take a small library each.

    Parameters
    ----------
    make_processor
        `InsertProcessor` or `WindowProcessor`.
    progress_path
        The `ProgressFile` that receives the number of bytes read.
    counts_path
        The Parquet file to write, with the schema `COUNTS`.
    statistics_path
        The JSON file to write, with the `ReadStatistics` of each library.
    """
    progress = ProgressFile(progress_path)
    library_threads = max(1, threads // len(libraries))

    def count_one(library: Library) -> LibraryCounts:
        return count_library(library, settings, make_processor, library_threads, progress.advance)

    statistics = []
    first_pcr_index = 0
    with (
        atomic_path(counts_path) as temporary,
        pq.ParquetWriter(temporary, COUNTS, use_dictionary=False, write_statistics=False) as writer,
        ThreadPoolExecutor(threads) as pool,
    ):
        for counts in pool.map(count_one, libraries):
            table = finish_counts(counts)
            pcr_indices = convert_to_arrow(convert_to_numpy(table["pcr"]) + first_pcr_index)
            writer.write_table(table.set_column(0, COUNTS.field(0), pcr_indices))
            statistics.append(summarise_counts(counts))
            first_pcr_index += len(counts.library.tag_pairs)
    save_statistics(statistics_path, statistics)
    progress.flush()


count_inserts = partial(count_batch, InsertProcessor)


def summarise_counts(counts: LibraryCounts) -> ReadStatistics:
    pcrs = [*(tag_pair.pcr for tag_pair in counts.library.tag_pairs), ""]
    fates = {
        pcr: {fate: read_count for fate, read_count in zip(FATES, row, strict=True) if read_count}
        for pcr, row in zip(pcrs, counts.fate_counts[:, :REVERSED].tolist(), strict=True)
    }
    return ReadStatistics(
        counts.library.name,
        fates,
        int(counts.fate_counts[:, REVERSED].sum()),
        max(encoding.phred_offset for encoding in counts.encodings),
        all(encoding.is_binned for encoding in counts.encodings),
        counts.checksums,
        sorted(counts.notes),
    )


def finish_counts(library: LibraryCounts) -> pa.Table:
    """Return a library's table of the schema `COUNTS`, and settle the fates of its joined reads."""
    counts = library.counter.get_counts()
    length_words = counts.packed[counts.offsets[:-1]].view(np.int64)
    summaries = library.uncertainty.get_summaries(counts.read_counts, length_words & LENGTH_MASK)
    columns = [
        convert_to_arrow(counts.pcr_indices),
        make_binary_array(counts.offsets * WORD_SIZE, counts.packed),
        convert_to_arrow(counts.read_counts),
        make_binary_array(*summaries),
    ]
    table = pa.Table.from_arrays(columns, schema=COUNTS)
    joined_count = counts.read_counts[length_words >> JUNCTION_SHIFT > 0].sum()
    if joined_count:
        tag_pairs = library.library.tag_pairs
        table, discarded_counts = standardise_joined_sequences(table, length_words, tag_pairs)
        library.fate_counts[:-1, KEPT] -= discarded_counts
        library.fate_counts[:-1, UNMERGED] += discarded_counts
        kept_count = library.fate_counts[:, KEPT].sum()
        if joined_count - discarded_counts.sum() > MIN_NOTED_JOINED_FRACTION * kept_count:
            library.notes.add("Mates that do not overlap were joined, with ten N for the gap.")
    return table
