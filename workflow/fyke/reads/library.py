"""One pass over a library: each thread decompresses, processes and counts its own chunks."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from itertools import islice
from threading import Lock

import numpy as np

from fyke.reads.counter import SequenceCounter
from fyke.reads.demultiplex import Demultiplexer, build_demultiplexer
from fyke.reads.fastq import LaneReader, QualityEncoding, detect_quality_encoding
from fyke.reads.linkers import detect_linkers
from fyke.reads.processor import REVERSED, FateCounts, ReadProcessor
from fyke.reads.settings import ReadSettings
from fyke.reads.single_files import detect_mate_layout, split_mates
from fyke.reads.statistics import MateLayout
from fyke.reads.uncertainty import UncertaintyCounter
from fyke.samplesheet.design import Library

# The last argument is the Phred offset.
ProcessorFactory = Callable[[Demultiplexer, ReadSettings, int], ReadProcessor]


@dataclass
class LibraryCounts:
    library: Library
    fate_counts: FateCounts
    counter: SequenceCounter = field(default_factory=SequenceCounter)
    uncertainty: UncertaintyCounter = field(default_factory=UncertaintyCounter)
    encodings: list[QualityEncoding] = field(default_factory=list)  # one for each lane
    checksums: dict[str, str] = field(default_factory=dict)  # SHA-256 by path
    notes: set[str] = field(default_factory=set)


def count_library(
    library: Library,
    settings: ReadSettings,
    make_processor: ProcessorFactory,
    threads: int,
    report_progress: Callable[[int], None] = lambda _: None,
    max_chunk_count: int | None = None,
) -> LibraryCounts:
    """Count the fates and the distinct sequences of the reads of `library`.

    Parameters
    ----------
    make_processor
        `InsertProcessor` or `WindowProcessor`.
    report_progress
        Called after each chunk with the number of bytes newly read from disk.
    max_chunk_count
        The number of chunks after which each thread stops in each lane, to sample the first reads.
    """
    tag_pairs, linker_notes = detect_linkers(library)
    demultiplexer = build_demultiplexer(
        tag_pairs, settings.primer_errors, settings.trim_primer_copies
    )
    counts = LibraryCounts(library, np.zeros((len(library.tag_pairs) + 1, REVERSED + 1), np.int64))
    counts.notes.update(linker_notes)
    counter_lock = Lock()

    def count_chunks(reader: LaneReader, phred_offset: int, layout: MateLayout) -> FateCounts:
        processor = make_processor(demultiplexer, settings, phred_offset)
        fate_counts = np.zeros_like(counts.fate_counts)
        try:
            for mates in islice(reader.read_chunks(settings.chunk_reads), max_chunk_count):
                is_split = layout is MateLayout.CONCATENATED
                first, second = split_mates(mates[0], demultiplexer) if is_split else mates
                keys = processor(first, second, fate_counts)
                with counter_lock:
                    indices = counts.counter.add_keys(keys)
                    if processor.flags_uncertain_calls:
                        counts.uncertainty.add_reads(keys, indices)
                    report_progress(reader.count_new_bytes())
        except BaseException:
            reader.stop()
            raise
        return fate_counts

    for lane in library.lanes:
        encoding = detect_quality_encoding(lane)
        if settings.phred_offset != "auto":
            encoding = QualityEncoding(settings.phred_offset, encoding.is_binned)
        layout = detect_mate_layout(lane, tag_pairs)
        counts.notes |= {layout.value} - {""}
        is_interleaved = layout is MateLayout.INTERLEAVED
        with LaneReader(lane, is_interleaved) as reader, ThreadPoolExecutor(threads) as pool:
            arguments = reader, encoding.phred_offset, layout
            futures = [pool.submit(count_chunks, *arguments) for _ in range(threads - 1)]
            counts.fate_counts += count_chunks(*arguments)
            counts.fate_counts += sum(future.result() for future in futures)
        counts.encodings.append(encoding)
        for file in reader.files:
            counts.checksums[str(file.path)] = file.raw_file.sha256.hexdigest()
    return counts
