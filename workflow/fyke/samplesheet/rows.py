"""Parses the rows of a sample sheet, and validates each independently of the others."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from fyke.core.errors import DataError
from fyke.core.table_reader import Table
from fyke.samplesheet import cells
from fyke.samplesheet.cells import CellError, is_null, parse_degrees
from fyke.samplesheet.columns import PRIMERS, TAGS, get_extra_columns
from fyke.samplesheet.design import Lane, PrimerMix

Tags = tuple[str, str]  # forward and reverse


@dataclass(slots=True)
class Row:
    """One PCR in one lane. An invalid cell gives None, which later checks skip."""

    index: int
    sample: str
    pcr: str
    library: str
    marker: str
    site: str
    region: str
    control: str | None
    lane: Lane | None
    primers: PrimerMix | None
    tags: Tags | None
    latitude: float | None
    longitude: float | None
    others: dict[str, str]


class SheetValidator:
    """Collects the errors of one sheet's table, so that all of them are reported together."""

    def __init__(self, table: Table) -> None:
        self.table = table
        self.errors: list[DataError] = []

    def add_error(self, indices: Sequence[int], key: str, cause: str, remedy: str) -> None:
        """Record one error in the column `key` for the rows at `indices`, if there are any."""
        if not indices:
            return
        suffix = f" (and {len(indices) - 1} more like it)" if len(indices) > 1 else ""
        self.errors.append(self.table.make_error(indices[0], key, cause + suffix, remedy))

    def format_location(self, row: Row) -> str:
        return f"row {self.table.get_row_number(row.index)}"

    def parse_column[Value](self, key: str, parse: Callable[[str], Value]) -> list[Value | None]:
        """Return a column's values, with None and an error for each cell that `parse` rejects."""
        column = self.table.get_column(key)
        values: dict[str, Value] = {}
        indices_by_error: dict[tuple[str, str], list[int]] = {}
        for index, cell in enumerate(column):
            if cell not in values:
                try:
                    values[cell] = parse(cell)
                except CellError as error:
                    indices_by_error.setdefault(error.args, []).append(index)
        for (cause, remedy), indices in indices_by_error.items():
            self.add_error(indices, key, cause, remedy)
        return [values.get(cell) for cell in column]


def parse_rows(validator: SheetValidator, default_lane: Lane | None) -> list[Row]:
    """Parse every row. `default_lane` is the files of `--reads`, which replace r1 and r2."""
    table = validator.table
    samples = validator.parse_column("sample", cells.parse_sample)
    pcrs, libraries, sites, regions = (
        validator.parse_column(key, cells.parse_name)
        for key in ("pcr", "library", "site", "region")
    )
    lanes = (
        [default_lane] * len(table)
        if default_lane or "r1" not in table
        else _parse_lanes(validator)
    )
    primers = _parse_primers(validator)
    tags = _parse_tags(validator, primers)
    markers = validator.parse_column("marker", cells.parse_marker)
    controls = validator.parse_column("control", cells.parse_control)
    latitudes = validator.parse_column("latitude", lambda cell: parse_degrees(cell, 90, "NS"))
    longitudes = validator.parse_column("longitude", lambda cell: parse_degrees(cell, 180, "EW"))
    _check_both_or_neither(validator, ("latitude", "longitude"))
    others = get_extra_columns(table)
    return [
        Row(
            index=index,
            sample=samples[index] or "",
            pcr=pcrs[index] or "",
            library=libraries[index] or "",
            marker=markers[index] or "",
            site=sites[index] or "",
            region=regions[index] or "",
            control=controls[index],
            lane=lanes[index],
            primers=primers[index],
            tags=tags[index],
            latitude=latitudes[index],
            longitude=longitudes[index],
            others={heading: column[index] for heading, column in others.items()},
        )
        for index in range(len(table))
    ]


def join_extra_columns(rows: list[Row]) -> dict[str, str]:
    """Join the distinct values of each extra column over the rows of one PCR."""
    return {
        heading: "; ".join(sorted({row.others[heading] for row in rows} - {""}))
        for heading in rows[0].others
    }


def locate_fastq(path: Path, resolve_directory: Callable[[Path], Path] = Path.resolve) -> Path:
    """Return a file's absolute path. A symbolic link keeps its name, which names the library."""
    try:
        located = resolve_directory(path.parent) / path.name
        if located.is_file():
            return located
    except OSError, ValueError:
        located = path
    remedy = "Correct the path; relative paths in a sheet start from the sheet's directory"
    raise CellError(f"there is no file {located}", remedy)


def _parse_lanes(validator: SheetValidator) -> list[Lane | None]:
    resolve_directory = cache(Path.resolve)
    directory, home = validator.table.path.parent, Path.home()

    def parse_path(cell: str) -> Path:
        if not cell:
            raise CellError("no FASTQ file is given", "Name the file in each of its rows")
        return locate_fastq(
            home / cell[2:] if cell.startswith("~/") else directory / cell, resolve_directory
        )

    first_files = validator.parse_column("r1", parse_path)
    second_files = validator.parse_column(
        "r2", lambda cell: [] if is_null(cell) else [parse_path(cell)]
    )
    make_lane = cache(Lane)
    return [
        None if r1 is None or r2 is None else make_lane(r1, *r2)
        for r1, r2 in zip(first_files, second_files, strict=True)
    ]


def _parse_primers(validator: SheetValidator) -> list[PrimerMix | None]:
    columns = [validator.parse_column(key, cells.parse_primer_list) for key in PRIMERS]
    pairs = list(zip(*columns, strict=True))
    _check_both_or_neither(validator, PRIMERS)
    row_texts = map("".join, zip(*map(validator.table.get_column, PRIMERS), strict=True))
    blank = [index for index, text in enumerate(row_texts) if not text]
    if blank and any(primers and primers[0] for column in columns for primers in column):
        remedy = "Fill them in, or write none in both columns if the reads are already trimmed"
        validator.add_error(blank, PRIMERS[0], "other rows have primers but this has none", remedy)
        for index in blank:
            pairs[index] = (None, None)
    identical = [
        index
        for index, (forward, reverse) in enumerate(pairs)
        if forward and reverse and forward[0] and not set(forward).isdisjoint(reverse)
    ]
    remedy = "Give the reverse primer"
    validator.add_error(identical, PRIMERS[1], "both primers are the same", remedy)
    return [
        None
        if forward is None or reverse is None or bool(forward[0]) != bool(reverse[0])
        else PrimerMix(forward, reverse)
        for forward, reverse in pairs
    ]


def _parse_tags(validator: SheetValidator, primers: list[PrimerMix | None]) -> list[Tags | None]:
    pairs = zip(*(validator.parse_column(key, cells.parse_tag) for key in TAGS), strict=True)
    tags = [
        None if forward is None or reverse is None else (forward, reverse)
        for forward, reverse in pairs
    ]
    without_primers = [
        index
        for index, (pair, row_primers) in enumerate(zip(tags, primers, strict=True))
        if pair and any(pair) and row_primers and not row_primers.forward[0]
    ]
    cause = "a tag is found by its primer, and none is given"
    remedy = "Give both primers, or no tags if the reads are already demultiplexed and trimmed"
    validator.add_error(without_primers, PRIMERS[0], cause, remedy)
    for index in without_primers:
        tags[index] = None
    return tags


def _check_both_or_neither(validator: SheetValidator, keys: tuple[str, str]) -> None:
    @cache
    def find_null_rows(key: str) -> set[int]:
        return {row for row, cell in enumerate(validator.table.get_column(key)) if is_null(cell)}

    for missing, present in (keys, keys[::-1]):
        indices = sorted(find_null_rows(missing) - find_null_rows(present))
        validator.add_error(indices, missing, f"{present} is given without {missing}", "Give both")
