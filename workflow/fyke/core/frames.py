"""Reads and writes tables: Parquet between stages, and TSV for users.

The writers take a data frame, or a mapping of column names to NumPy or Arrow arrays. With a
mapping, pandas is not imported.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from fyke.core.arrow import combine_chunks, convert_to_arrow, make_string_array
from fyke.core.atomic import atomic_path

if TYPE_CHECKING:
    import pandas as pd

type Tabular = pd.DataFrame | Mapping[str, Any]

ROW_BATCH_SIZE = 1 << 15  # limits the memory that a long table takes once converted to text
_TEXT = pa.large_string()
_TAB, _NEWLINE, _QUOTE, _EMPTY = make_string_array(["\t", "\n", '"', ""])
_SPECIAL_CHARACTERS = '"\t\r\n'


def write_parquet(path: Path, frame: Tabular, schema: pa.Schema) -> None:
    """Write `frame` atomically: first the columns of `schema`, in its types, then any others.

    Categorical columns are stored as strings, and NaN as null.
    """
    names = list(dict.fromkeys([*schema.names, *map(str, frame)]))
    table = pa.table([_convert_if_numpy(frame[name]) for name in names], names)
    extra_fields = (
        field.with_type(_TEXT) if pa.types.is_dictionary(field.type) else field
        for field in list(table.schema)[len(schema) :]
    )
    file_schema = pa.schema([*schema, *extra_fields])
    with atomic_path(path) as temporary, pq.ParquetWriter(temporary, file_schema) as writer:
        for start in range(0, len(table), ROW_BATCH_SIZE):
            writer.write(table.slice(start, ROW_BATCH_SIZE).cast(file_schema))


def read_parquet(paths: Path | Iterable[Path], categories: Sequence[str] = ()) -> pd.DataFrame:
    """Read one Parquet file, or concatenate the shards of one table.

    The string columns in `categories` become categorical, and boolean columns become nullable.
    """
    import pandas as pd

    files = [paths] if isinstance(paths, Path) else paths
    tables = [pq.ParquetFile(file, read_dictionary=categories).read() for file in files]
    table = pa.concat_tables(tables, promote_options="permissive")
    frame: pd.DataFrame = table.to_pandas(types_mapper={pa.bool_(): pd.BooleanDtype()}.get)
    return frame


def write_tsv(path: Path, frame: Tabular) -> None:
    """Write `frame` atomically, in the format of `format_tsv`."""
    with atomic_path(path) as temporary_path, temporary_path.open("wb") as file:
        file.writelines(_encode_tsv(frame))


def format_tsv(frame: Tabular) -> str:
    """Format `frame` as a result table, without its index.

    Booleans are `true` and `false`, floats have six significant digits, and missing values are
    empty. Only text with a tab, line break or quote is quoted, as spreadsheets and R expect.
    """
    return b"".join(_encode_tsv(frame)).decode()


def _convert_if_numpy(column: Any) -> Any:
    return convert_to_arrow(column) if isinstance(column, np.ndarray) else column


def _encode_tsv(frame: Tabular) -> Iterator[pa.Buffer]:
    # `DataFrame.to_csv` takes eight times as long, and `pyarrow.csv` quotes all text or none.
    headings = _quote_strings(make_string_array(map(str, frame)))
    yield _join_lines(make_string_array(["\t".join(headings.to_pylist())]))
    columns = [_format_column(_convert_if_numpy(column)) for _, column in frame.items()]
    for start in range(0, max(map(len, columns), default=0), ROW_BATCH_SIZE):
        cells = (column.slice(start, ROW_BATCH_SIZE).cast(_TEXT) for column in columns)
        yield _join_lines(pc.binary_join_element_wise(*cells, _TAB, null_handling="replace"))


def _join_lines(lines: pa.Array) -> pa.Buffer:
    items = pa.concat_arrays([lines, make_string_array([""])])  # for the final line break
    offsets = convert_to_arrow(np.array([0, len(items)]))
    [joined] = pc.binary_join(pa.LargeListArray.from_arrays(offsets, items), _NEWLINE)
    return joined.as_buffer()


def _format_column(column: pd.Series[Any] | pa.Array | pa.ChunkedArray) -> pa.Array:
    """Return an array whose cast to strings gives the cells of `column`."""
    if not isinstance(column, pa.Array | pa.ChunkedArray):
        if column.dtype.kind not in "iub" and column.dtype.name not in ("str", "string"):
            codes, values = column.factorize()  # Arrow cannot hold a column of mixed types
            return _format_distinct_values(convert_to_arrow(codes, codes < 0), values.tolist())
        column = pa.table([column], ["cells"])["cells"]
    cells = combine_chunks(column)
    if pa.types.is_integer(cells.type) or pa.types.is_boolean(cells.type):
        return cells
    if cells.type in (pa.string(), _TEXT):
        return _quote_strings(cells.cast(_TEXT))
    encoded = cells.dictionary_encode()
    return _format_distinct_values(encoded.indices, encoded.dictionary.to_pylist())


def _format_distinct_values(codes: pa.Array, values: list[Any]) -> pa.Array:
    strings = _quote_strings(make_string_array(map(_format_value, values)))
    return pa.DictionaryArray.from_arrays(codes, strings)


def _format_value(value: object) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    return f"{value:.6g}" if isinstance(value, float) else str(value)


def _quote_strings(strings: pa.Array) -> pa.Array:
    data = bytes(strings.buffers()[2] or b"")
    if not any(byte in data for byte in _SPECIAL_CHARACTERS.encode()):
        return strings
    escaped = pc.replace_substring(strings, '"', '""')
    quoted = pc.binary_join_element_wise(_QUOTE, escaped, _QUOTE, _EMPTY)
    needs_quotes = pc.match_substring_regex(strings, f"[{_SPECIAL_CHARACTERS}]")
    return pc.if_else(needs_quotes, quoted, strings)
