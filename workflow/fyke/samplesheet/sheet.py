"""Reads and validates a sample sheet, and reports all its errors together."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from fyke.core.content import read_content
from fyke.core.errors import DataError, UsageError, make_input_error, raise_together
from fyke.core.table_reader import Table, find_header, make_missing_column_error, parse_table
from fyke.samplesheet.cells import CellError
from fyke.samplesheet.columns import (
    KEY_BY_SYNONYM,
    PRIMERS,
    find_misspelled_columns,
    standardise_headings,
)
from fyke.samplesheet.design import Lane, Library, Pcr, SampleSheet, TagPair
from fyke.samplesheet.fastq_preview import detect_primers
from fyke.samplesheet.libraries import RowsByLane, group_libraries
from fyke.samplesheet.ngsfilter import TagFile, read_ngsfilter
from fyke.samplesheet.primer_groups import infer_markers
from fyke.samplesheet.rows import Row, SheetValidator, join_extra_columns, locate_fastq, parse_rows
from fyke.samplesheet.samples import check_markers, reconcile_samples, unify_spellings

PREVIEW_LANE_COUNT, PREVIEW_RECORD_COUNT = 5, 200


def read_sample_sheet(sheet: Path, reads: Sequence[Path] = ()) -> SampleSheet:
    """Read a sample sheet, or an OBITools tag file.

    Parameters
    ----------
    sheet
        A table in any format that `read_table` accepts.
    reads
        The one or two FASTQ files of a tag file, or of a sheet without the column `r1`.

    Returns
    -------
    SampleSheet
        The libraries sorted by name, and the PCRs sorted by library and name.

    Raises
    ------
    DataError
        With a line for each error in the sheet.
    """
    table, tag_file = _read_sheet_table(sheet)
    raise_together(find_misspelled_columns(table))  # errors in the rows would follow from these
    if "sample" not in table:
        raise make_missing_column_error(table, "sample")
    if not table.rows:
        cause = "there are no rows below the header"
        raise make_input_error(sheet, cause, "Add a row for each PCR")
    validator = SheetValidator(table)
    rows = parse_rows(validator, _make_default_lane(reads, validator))
    unify_spellings(rows)
    reconcile_samples(rows, validator)
    check_markers(validator)
    inferred_markers = infer_markers(rows, is_tag_file=tag_file is not None)
    libraries = group_libraries(rows, validator)
    if not any(table.get_column(PRIMERS[0])):
        _check_primers_are_trimmed(rows, validator)
    raise_together(validator.errors)
    return SampleSheet(
        libraries=tuple(_make_library(name, lanes, tag_file) for name, lanes in libraries.items()),
        pcrs=tuple(pcr for name, lanes in libraries.items() for pcr in _make_pcrs(name, lanes)),
        inferred_markers=inferred_markers,
    )


def _read_sheet_table(sheet: Path) -> tuple[Table, TagFile | None]:
    content = read_content(sheet)
    if tag_file := read_ngsfilter(sheet, content):
        return standardise_headings(tag_file.table), tag_file
    header = find_header(content, set(KEY_BY_SYNONYM))
    if header is None:
        remedy = "Give a table with the columns sample and r1, or an ngsfilter file"
        raise make_input_error(sheet, "no header row was found", remedy)
    return standardise_headings(parse_table(sheet, content, header)), None


def _make_default_lane(reads: Sequence[Path], validator: SheetValidator) -> Lane | None:
    table = validator.table
    if len(reads) > 2:
        raise UsageError("--reads takes R1 and R2. List further files in a sheet's r1 and r2.")
    if reads and any(table.get_column("r1") + table.get_column("r2")):
        raise UsageError(f"{table.path} names its own FASTQ files. Leave out --reads.")
    if not reads and "r1" not in table:
        remedy = "Give them with --reads R1 R2, or in the columns r1 and r2"
        validator.errors.append(make_input_error(table.path, "no FASTQ files are named", remedy))
    files = []
    for file in reads:
        try:
            files.append(locate_fastq(file))
        except CellError as error:
            validator.errors.append(make_input_error("--reads", error.args[0], "Correct the path"))
    return Lane(*files) if reads and len(files) == len(reads) else None


def _check_primers_are_trimmed(rows: list[Row], validator: SheetValidator) -> None:
    """Report primers that the sheet omits, which would otherwise stay on the sequences unseen."""
    lanes = list(dict.fromkeys(row.lane for row in rows if row.lane))
    for lane in lanes[:: len(lanes) // PREVIEW_LANE_COUNT or 1]:
        with suppress(DataError):  # a damaged file is reported by the reads job
            if detected := detect_primers(lane, PREVIEW_RECORD_COUNT):
                preset = detected[0].preset
                cause = f"no primers are given, but {lane.r1.name} holds those of {preset.name}"
                remedy = (
                    f"Add the columns {PRIMERS[0]} ({preset.primers.forward}) and {PRIMERS[1]} "
                    f"({preset.primers.reverse}), or write none in them to trim nothing"
                )
                validator.errors.append(make_input_error(validator.table.path, cause, remedy))
                return


def _make_library(name: str, lanes: RowsByLane, tag_file: TagFile | None) -> Library:
    tag_pairs = [
        TagPair(
            row.pcr,
            mix.first_pair,
            *row.tags,
            mix=mix if len(mix.forward) * len(mix.reverse) > 1 else None,
            linker_lengths=tag_file.get_linker_lengths(mix) if tag_file else (None, None),
        )
        for row in sorted(next(iter(lanes.values())), key=lambda row: row.pcr)
        if (mix := row.primers) and row.tags
    ]
    return Library(name, tuple(lanes), tuple(tag_pairs))


def _make_pcrs(library: str, lanes: RowsByLane) -> list[Pcr]:
    by_name: dict[str, list[Row]] = defaultdict(list)
    for rows in lanes.values():
        for row in rows:
            by_name[row.pcr].append(row)
    return [
        Pcr(
            library=library,
            name=name,
            sample=row.sample,
            marker=row.marker,
            control=row.control or "",
            site=row.site,
            region=row.region,
            latitude=row.latitude,
            longitude=row.longitude,
            others=join_extra_columns([row, *other_rows]) if other_rows else row.others,
        )
        for name, (row, *other_rows) in sorted(by_name.items())
    ]
