"""Processes the first reads of a sheet's libraries, in a time that hardly grows with their size."""

from collections import defaultdict
from collections.abc import Iterator

from fyke.core.errors import DataError
from fyke.pipeline.paths import INSERTS
from fyke.reads.library import ProcessorFactory, count_library
from fyke.reads.processor import InsertProcessor
from fyke.reads.settings import ReadSettings
from fyke.reads.stage import summarise_counts
from fyke.reads.statistics import MIN_READS_FOR_YIELD, ReadStatistics, find_yield_errors
from fyke.samplesheet.design import Lane, Library, SampleSheet
from fyke.samplesheet.fastq_preview import read_first_name

TOTAL_READ_COUNT = 100_000
MAX_READS_PER_LANE = 20_000
PER_SAMPLE_LIBRARY_COUNT = 50  # for each marker; their yield is pooled, so more would add nothing
MAX_ERROR_COUNT = 30


def check_reads(
    sheet: SampleSheet, settings: ReadSettings, track: str
) -> tuple[str, list[DataError]]:
    """Return a summary of the reads that were processed, and the errors."""
    libraries = list(_select_libraries(sheet))
    lane_count = sum(len(library.lanes) for library in libraries)
    read_count = min(max(TOTAL_READ_COUNT // lane_count, MIN_READS_FOR_YIELD), MAX_READS_PER_LANE)
    chunk_settings = settings.model_copy(update={"chunk_reads": read_count})
    processor = _get_processor_factory(track)
    pcr_keys = {(pcr.library, pcr.name) for pcr in sheet.pcrs}
    statistics: dict[str, ReadStatistics] = {}
    errors = []
    for library in libraries:
        try:
            counts = count_library(library, chunk_settings, processor, threads=1, max_chunk_count=1)
            statistics[library.name] = summarise_counts(counts).keep_other_markers(pcr_keys)
        except DataError as error:
            errors.append(error)
            if len(errors) > MAX_ERROR_COUNT:
                break
    for group in _group_by_marker(sheet):
        names = (library.name for library in group if library.name in statistics)
        errors += find_yield_errors([statistics[name] for name in names])
    total, kept = (
        sum(each.count_reads(fate) for each in statistics.values()) for fate in (None, "kept")
    )
    summary = (
        f"Libraries: {len(sheet.libraries):,}. PCRs: {len(sheet.pcrs):,}. "
        f"Of the {total:,} reads tried, {kept / (total or 1):.0%} give a sequence in a PCR."
    )
    if not errors and total >= MIN_READS_FOR_YIELD:
        for marker in _find_markers_without_reads(sheet, statistics):
            summary += f" None is of the marker {marker}: check its primers and tags."
    notes = sorted({note for each in statistics.values() for note in each.notes})
    return " ".join([summary, *notes]), errors


def _find_markers_without_reads(
    sheet: SampleSheet, statistics: dict[str, ReadStatistics]
) -> list[str]:
    """In a library of several markers, the yield of one can hide that another has none."""
    pcrs = [pcr for pcr in sheet.pcrs if pcr.library in statistics]
    with_reads = {pcr.marker for pcr in pcrs if "kept" in statistics[pcr.library].fates[pcr.name]}
    return sorted({pcr.marker for pcr in pcrs} - with_reads)


def _select_libraries(sheet: SampleSheet) -> Iterator[Library]:
    """Yield each tagged library, evenly spaced per-sample ones, and any with a bad first record."""
    sampled = set()
    for group in _group_by_marker(sheet):
        names = [library.name for library in group if len(library.tag_pairs) == 1]
        sampled.update(names[:: len(names) // PER_SAMPLE_LIBRARY_COUNT or 1])
    for library in sheet.libraries:
        is_selected = len(library.tag_pairs) > 1 or library.name in sampled
        if is_selected or not all(map(_has_valid_first_record, library.lanes)):
            yield library


def _group_by_marker(sheet: SampleSheet) -> list[list[Library]]:
    names_by_marker = defaultdict(set)
    for pcr in sheet.pcrs:
        names_by_marker[pcr.marker].add(pcr.library)
    return [
        [library for library in sheet.libraries if library.name in names]
        for names in names_by_marker.values()
    ]


def _has_valid_first_record(lane: Lane) -> bool:
    try:
        first_name, *mate_names = map(read_first_name, lane.files)
    except DataError:
        return False
    return first_name[:1] in ("@", "") and all(name == first_name for name in mate_names)


def _get_processor_factory(track: str) -> ProcessorFactory:
    if track == INSERTS:
        return InsertProcessor
    from fyke.reads.raw_windows import WindowProcessor

    return WindowProcessor
