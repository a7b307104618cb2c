"""Reads a user's file as text or as the worksheets of a workbook, decompressing it if necessary."""

import codecs
import datetime
import io
import lzma
import re
import zlib
from collections.abc import Iterable, Iterator, Sequence
from compression.zstd import ZstdError
from pathlib import Path
from typing import Any

from isal import isal_zlib

from fyke.core.errors import DataError, make_input_error

Row = tuple[int, tuple[str, ...]]  # the row number, counted from 1, and the cells
Content = str | list[list[Row]]  # text, or the worksheets of a workbook

READ_ERRORS: Any = (OSError, EOFError, zlib.error, isal_zlib.error, lzma.LZMAError, ZstdError)
ZERO_PADDED_FORMAT = re.compile(r"0+(\.0+)?")  # the number formats that display 001 and 1.10
COMPRESSION_SIGNATURES = (b"\x1f\x8b", b"BZh", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd")
XLSX_SIGNATURE, XLS_SIGNATURE = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"


def read_content(path: Path) -> Content:
    """Return the text of a file with Unix line endings, or the visible worksheets of an xlsx file.

    The format, the compression and the encoding are detected from the contents.
    """
    try:
        data = _read_decompressed(path)
    except READ_ERRORS as error:
        cause = f"the file cannot be read ({getattr(error, 'strerror', None) or error})"
        remedy = "Check the path, and that the file is complete"
        raise make_input_error(path, cause, remedy) from None
    if data.startswith(XLSX_SIGNATURE):
        return _read_worksheets(path, data)
    if data.startswith(XLS_SIGNATURE):
        cause = "this is an xls or a locked workbook"
        raise make_input_error(path, cause, "Save it as plain xlsx or CSV")
    try:
        return _clean_text(io.TextIOWrapper(io.BytesIO(data), _detect_encoding(data)).read())
    except UnicodeDecodeError as error:
        raise _make_encoding_error(path, error) from None


def enumerate_nonempty_rows(rows: Iterable[Sequence[str]]) -> Iterator[Row]:
    """Yield each row that has a non-blank cell, with its row number."""
    for number, cells in enumerate(rows, 1):
        if any(map(str.strip, cells)):
            yield number, tuple(cells)


def _read_decompressed(path: Path) -> bytes:
    with path.open("rb") as file:
        if not file.peek().startswith(COMPRESSION_SIGNATURES):
            return file.read()
        from xopen import xopen  # slow to import, and most tables are not compressed

        with xopen(file, "rb", threads=0) as stream:
            return stream.read()


def _detect_encoding(data: bytes) -> str:
    if data.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        return "utf-32"
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    if 0 in data[:2]:  # the high byte of an ASCII character, without a byte-order mark
        return "utf-16-be" if data[0] == 0 else "utf-16-le"
    return "utf-8-sig"


def _make_encoding_error(path: Path, error: UnicodeDecodeError) -> DataError:
    """Reject legacy encodings, since one byte is `í` on Windows and `Ì` on a Mac."""
    lines = error.object[: error.start + 1].splitlines()
    excerpt = (lines[-1][-20:] + error.object[error.start + 1 :][:20]).splitlines()[0]
    cause = (
        f"{excerpt.decode(errors='replace')!r} is not UTF-8, "
        "and the file does not declare another encoding"
    )
    remedy = "Save it as UTF-8, which Excel calls 'CSV UTF-8', or as xlsx"
    return make_input_error(path, cause, remedy, f"line {len(lines)}")


def _clean_text(text: str) -> str:
    """Remove byte-order marks and zero-width spaces, and replace non-breaking spaces."""
    return text.replace("\ufeff", "").replace("\u200b", "").replace("\xa0", " ")


def _read_worksheets(path: Path, data: bytes) -> list[list[Row]]:
    from zipfile import BadZipFile

    import openpyxl

    try:
        workbook = openpyxl.load_workbook(io.BytesIO(data), data_only=True)
    except (BadZipFile, KeyError, ValueError, SyntaxError, *READ_ERRORS):
        cause = "this is not a complete xlsx workbook"
        raise make_input_error(path, cause, "Save it as xlsx or CSV") from None
    worksheets = []
    for sheet in workbook.worksheets:
        grid = [[_format_cell(cell) for cell in row] for row in sheet.iter_rows()]
        for merged in sheet.merged_cells.ranges:  # a merged cell's value applies to all its rows
            for row in grid[merged.min_row : merged.max_row]:
                row[merged.min_col - 1] = grid[merged.min_row - 1][merged.min_col - 1]
        if sheet.sheet_state == "visible":
            worksheets.append(list(enumerate_nonempty_rows(grid)))
    return worksheets


def _format_cell(cell: Any) -> str:
    value = cell.value
    if isinstance(value, datetime.datetime):
        return value.isoformat(" ").removesuffix(" 00:00:00")
    if type(value) in (int, float) and ZERO_PADDED_FORMAT.fullmatch(cell.number_format):
        decimal_count = len(cell.number_format.partition(".")[2])
        displayed = f"{value:0{len(cell.number_format)}.{decimal_count}f}"
        if float(displayed) == value:  # otherwise keep the digits that the format rounds away
            return displayed
    return "" if value is None else _clean_text(str(value))
