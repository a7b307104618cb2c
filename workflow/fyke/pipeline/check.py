"""Finds the input errors that would otherwise stop a run midway."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from fyke.core.errors import DataError, raise_together
from fyke.core.files import estimate_uncompressed_mb
from fyke.pipeline.check_reads import check_reads
from fyke.pipeline.config import Config
from fyke.pipeline.paths import list_tracks
from fyke.pipeline.run_config import Marker, resolve_run_config
from fyke.reads.settings import ReadSettings
from fyke.reference.prepare import load_reference
from fyke.reference.records import read_records
from fyke.reference.settings import ReferenceSettings
from fyke.samplesheet.design import SampleSheet
from fyke.samplesheet.sheet import read_sample_sheet

MAX_CHECKED_REFERENCE_MB = 8


def check_inputs(config: Config) -> list[str]:
    """Raise the errors of all inputs together, or return a summary of what was checked."""
    errors: list[DataError] = []
    summary = []

    @contextmanager
    def collect_error() -> Iterator[None]:
        try:
            yield
        except DataError as error:
            errors.append(error)

    run = None
    with collect_error():
        run = resolve_run_config(config)
    markers = run.markers if run else []
    if sheet := run.sheet if run else _try_read_sheet(config):
        parts = _split_by_reading(config, sheet, markers)
        for (settings, track), part in parts.items():
            read_summary, read_errors = check_reads(part, settings, track)
            names = ", ".join(sorted({pcr.marker for pcr in part.pcrs}))
            summary.append(f"{names}: {read_summary}" if len(parts) > 1 else read_summary)
            reported = set(map(str, errors))  # markers may share a damaged file
            errors += [error for error in read_errors if str(error) not in reported]
    for marker in markers:
        if marker.config.reference:
            with collect_error():
                summary.append(_check_reference(marker, config.preparation))
    for role, path in config.list_input_files():
        if path.exists() and not (role == "reference" and run):
            with collect_error():
                _parse_input(role, path, sheet)
    raise_together(errors)
    return [*summary, *(run.list_warnings() if run else ())]


def _split_by_reading(
    config: Config, sheet: SampleSheet, markers: list[Marker]
) -> dict[tuple[ReadSettings, str], SampleSheet]:
    """Return the part of `sheet` that has each combination of reading settings and main track.

    `markers` is empty if they could not be resolved. The requested methods then decide the track.
    """
    methods = {marker.pcrs[0].marker: marker.methods for marker in markers}
    names_by_reading = defaultdict(set)
    for name in sorted({pcr.marker for pcr in sheet.pcrs}):
        marker_config = config.markers.get(name, config)
        track = list_tracks(methods.get(name, marker_config.methods))[0]
        names_by_reading[marker_config.reading, track].add(name)
    parts = {}
    for key, names in names_by_reading.items():
        pcrs = tuple(pcr for pcr in sheet.pcrs if pcr.marker in names)
        library_names = {pcr.library for pcr in pcrs}
        libraries = tuple(each for each in sheet.libraries if each.name in library_names)
        parts[key] = replace(sheet, libraries=libraries, pcrs=pcrs)
    return parts


def _try_read_sheet(config: Config) -> SampleSheet | None:
    with suppress(DataError):
        return read_sample_sheet(config.samples, config.reads) if config.samples else None
    return None


def _parse_input(role: str, path: Path, sheet: SampleSheet | None) -> None:
    """Each reader is imported only if it is needed, since most of them import pandas."""
    if role == "checklist":
        from fyke.reference.checklist import read_checklist

        read_checklist(path)
    elif role == "tree":
        from fyke.reference.tree import read_tree

        read_tree(path)
    elif role == "communities":
        from fyke.reference.communities import read_communities

        read_communities(path)
    elif role == "expected" and sheet:
        from fyke.ecology.controls import read_expected

        read_expected(path, {pcr.sample for pcr in sheet.pcrs})
    elif role == "reference" and _is_small(path):
        read_records(path)  # cutting the records needs the primers of a valid sheet


def _is_small(*paths: Path | None) -> bool:
    return estimate_uncompressed_mb(filter(None, paths)) <= MAX_CHECKED_REFERENCE_MB


def _check_reference(marker: Marker, settings: ReferenceSettings) -> str:
    paths, taxonomy = marker.config.reference_files, marker.config.taxonomy
    name = " with ".join(map(str, paths))
    if not _is_small(*paths, taxonomy):
        return f"{name} is too large to check here. One of the run's first jobs will."
    reference, rejected = load_reference(paths, taxonomy, marker.primers, settings)
    return f"{name} has {len(reference.ids):,} usable records and {len(rejected):,} others."
