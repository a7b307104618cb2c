"""The one reader of users' tables: TSV, CSV or xlsx, however a spreadsheet program saved them."""

import csv
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path

from fyke.core.content import Content, Row, enumerate_nonempty_rows, read_content
from fyke.core.errors import DataError, make_input_error, raise_together

DELIMITERS = "\t,;"
HEADER_SEARCH_ROW_COUNT = 100
MAX_HEADING_LENGTH = 99
# With this cutoff `regoin` and `regions` match `region`, and `subregion` does not.
MIN_KEY_SIMILARITY = 0.83
NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d{1,2})?")

csv.field_size_limit(1 << 30)  # a cell may hold a genome


@dataclass(frozen=True)
class Table:
    """A table of text cells, whose columns are looked up by key (see `make_column_key`).

    Attributes
    ----------
    path
        The file, for error messages.
    headings
        The column headings as written.
    rows
        The non-empty rows below the header. Each has at least as many cells as there are headings.
    """

    path: Path
    headings: tuple[str, ...]
    rows: list[Row]

    @property
    def keys(self) -> list[str]:
        return [make_column_key(heading) for heading in self.headings]

    def __len__(self) -> int:
        return len(self.rows)

    def __contains__(self, key: str) -> bool:
        return key in self.keys

    def find_key(self, keys: Sequence[str]) -> str:
        """Return the first of the alternative `keys` that the table has, or else `keys[0]`."""
        return next((key for key in keys if key in self), keys[0])

    def get_column(self, key: str) -> list[str]:
        """Return the stripped cells of a column, or empty strings if the table lacks it."""
        indices = [index for index, other in enumerate(self.keys) if other == key]
        if len(indices) > 1:
            cause = f"several columns are headed '{key}'"
            raise make_input_error(self.path, cause, "Rename or remove one")
        return self.get_column_at(indices[0]) if indices else [""] * len(self)

    def get_column_at(self, index: int) -> list[str]:
        """Return the stripped cells of the column at `index`."""
        return [cells[index].strip() for _, cells in self.rows]

    def get_row_number(self, index: int) -> int:
        """Return the number that a spreadsheet program shows for `rows[index]`."""
        return self.rows[index][0]

    def make_error(self, index: int, key: str, cause: str, remedy: str) -> DataError:
        """Return an error for the cell `key` of `rows[index]`, or for the row if `key` is empty."""
        location = f"row {self.get_row_number(index)}" + (f", column {key}" if key else "")
        return make_input_error(self.path, cause, remedy, location)


@dataclass(frozen=True)
class Header:
    """The header row of a table, with the index of its delimiter or of its worksheet."""

    row: Row
    layout_index: int


def read_table(path: Path, required: Sequence[str], optional: Collection[str] = ()) -> Table:
    """Read a table, detecting its format, delimiter and header row.

    Parameters
    ----------
    path
        A text file, which may be compressed, or an xlsx workbook.
    required, optional
        The keys of the columns that the caller reads. Other columns are allowed.

    Raises
    ------
    DataError
        If a required column is missing, or a heading looks like a misspelled optional one.
    """
    content, known_keys = read_content(path), {*required, *optional}
    header = find_header(content, known_keys)
    if header is None:
        columns = ", ".join(required or sorted(optional))
        remedy = (
            f"Give a tab, comma or semicolon table, or an xlsx file, with the columns {columns}"
        )
        raise make_input_error(path, "no header row was found", remedy)
    table = parse_table(path, content, header)
    errors = [make_missing_column_error(table, key) for key in required if key not in table]
    absent_keys = [key for key in optional if key not in table and key not in required]
    raise_together(errors + find_misspelled_headings(table, absent_keys, known_keys))
    return table


def make_column_key(heading: str) -> str:
    """Return `forward_tag` for the headings `Forward tag`, `FORWARD-TAG` and `#forward_tag`."""
    return re.sub(r"[\W_]+", "_", heading.casefold()).strip("_")


def parse_number(cell: str) -> float | None:
    """Parse a number with a decimal point or comma. Return None for any other text."""
    text = cell.replace(",", ".").replace("\N{MINUS SIGN}", "-")
    return float(text) if NUMBER.fullmatch(text) else None


def find_misspelled_headings(
    table: Table, absent_keys: Sequence[str], known_keys: Collection[str]
) -> list[DataError]:
    """Return an error for each heading outside `known_keys` that resembles one of `absent_keys`."""
    return [
        make_misspelling_error(table.path, heading, suggestions)
        for heading, key in zip(table.headings, table.keys, strict=True)
        if key not in known_keys and (suggestions := find_similar_keys(key, absent_keys))
    ]


def find_similar_keys(key: str, candidates: Sequence[str]) -> list[str]:
    """Return a list with the candidate that `key` probably misspells, or an empty list."""
    return get_close_matches(key, candidates, 1, MIN_KEY_SIMILARITY)


def make_misspelling_error(path: Path, heading: str, suggestions: Sequence[str]) -> DataError:
    cause = f"Fyke would ignore this column, but it looks like {' or '.join(suggestions)}"
    remedy = f"Rename it, or add an empty column {suggestions[0]} if it is something else"
    return make_input_error(path, cause, remedy, f"column {heading}")


def make_missing_column_error(table: Table, key: str) -> DataError:
    cause = f"there is no column '{key}' among {', '.join(filter(None, table.headings))}"
    return make_input_error(table.path, cause, "Add it or correct its heading")


def find_header(content: Content, keys: set[str]) -> Header | None:
    """Find the leading row that names the most `keys`, under any delimiter or in any worksheet.

    Ties go to a row with as many cells as the next one, and then to a row with several non-empty
    cells, so that a title is not taken for the header. Returns None if no row names a key.
    """
    best_header, best_score = None, (0, True, True)
    for layout_index, rows in enumerate(_split_leading_rows(content)):
        for row, (_, next_cells) in zip(rows, [*rows[1:], *rows[-1:]], strict=True):
            cells = row[1]
            row_keys = {make_column_key(cell) for cell in cells if len(cell) <= MAX_HEADING_LENGTH}
            nonempty_count = sum(1 for cell in cells if cell.strip())
            score = (len(keys & row_keys), len(cells) == len(next_cells), nonempty_count > 1)
            if score > best_score:
                best_header, best_score = Header(row, layout_index), score
    return best_header


def parse_table(path: Path, content: Content, header: Header) -> Table:
    """Return the rows below `header`, without comment rows and repeated headers."""
    header_number, headings = header.row
    width = len(headings)
    rows: list[Row] = []
    errors = []
    for row in _split_rows(path, content, header):
        number, cells = row
        if number <= header_number or cells == headings:  # concatenated files repeat their header
            continue
        if width > 1 and cells[0].startswith("#") and not any(cells[1:]):
            continue
        if len(cells) < width:
            row = (number, cells + ("",) * (width - len(cells)))
        elif "".join(cells[width:]).strip():
            cause = f"there are {len(cells)} cells under {width} headings"
            remedy = "Give every column a heading, and quote any cell that contains the delimiter"
            errors.append(make_input_error(path, cause, remedy, f"row {number}"))
        rows.append(row)
    raise_together(errors)
    return Table(path, tuple(heading.strip() for heading in headings), rows)


def _split_leading_rows(content: Content) -> list[list[Row]]:
    """Return the first rows of each worksheet, or of the text under each of `DELIMITERS`."""
    if not isinstance(content, str):
        return [rows[:HEADER_SEARCH_ROW_COUNT] for rows in content]
    lines, line_limit = [], HEADER_SEARCH_ROW_COUNT
    for line in re.finditer(r".*\n|.+", content):
        lines.append(line[0])
        line_limit += line[0].startswith(("#", "\n"))
        if len(lines) == line_limit:
            break
    readers = (csv.reader(lines, delimiter=each, skipinitialspace=True) for each in DELIMITERS)
    return [list(enumerate_nonempty_rows(reader)) for reader in readers]


def _split_rows(path: Path, content: Content, header: Header) -> list[Row]:
    if not isinstance(content, str):
        _check_single_worksheet(path, content, header)
        return content[header.layout_index]
    header_number, headings = header.row
    delimiter, lines = DELIMITERS[header.layout_index], content.split("\n")
    rows_without_quoting = enumerate_nonempty_rows(line.split(delimiter) for line in lines)
    if '"' not in content:
        return list(rows_without_quoting)

    def contains_row(cell: str) -> bool:
        return "\n" in cell and cell.count(delimiter) >= len(headings) - 1 > 1

    terminated_lines = (line + "\n" for line in lines)
    reader = csv.reader(terminated_lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    rows: list[Row] = []
    try:
        for number, cells in enumerate_nonempty_rows(reader):
            # Two unrelated quotes, such as ditto marks, make one cell of the rows between them.
            if reader.line_num > number and any(map(contains_row, cells)):
                raise csv.Error
            rows.append((number, cells))
    except csv.Error:
        if delimiter == "\t" and '"' not in lines[header_number - 1]:
            # Scripts write tab-separated text without quoting, so a quote is part of a value.
            return list(rows_without_quoting)
        cause = "a quote is not closed at the end of its cell"
        remedy = "Enclose the whole cell in quotes, and double the quotes inside it"
        location = f"row {rows[-1][0] + 1 if rows else 1}"
        raise make_input_error(path, cause, remedy, location) from None
    return rows


def _check_single_worksheet(path: Path, worksheets: list[list[Row]], header: Header) -> None:
    """Reject a table that is split over worksheets, of which only the first would be read."""

    def make_keys(row: Row) -> set[str]:
        return set(map(make_column_key, row[1])) - {""}

    header_keys = make_keys(header.row)
    worksheet_count = sum(
        header_keys in map(make_keys, rows[:-1][:HEADER_SEARCH_ROW_COUNT]) for rows in worksheets
    )
    if worksheet_count > 1:
        cause = f"{worksheet_count} worksheets have the same headings, and Fyke reads only one"
        raise make_input_error(path, cause, "Put their rows in one worksheet, or hide the others")
