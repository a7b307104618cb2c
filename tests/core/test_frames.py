import io
import subprocess
import sys

import numpy as np
import pandas as pd
import pyarrow as pa

from fyke.core.frames import ROW_BATCH_SIZE, format_tsv, read_parquet, write_parquet


def test_each_value_type():
    frame = pd.DataFrame(
        {
            "name": ["001", None, "Río Negro"],
            "reads": [1, 0, 12_345_678_901],
            "ratio": [1 / 3, np.nan, 1.0],
            "novel": pd.array([True, None, False]),
            "kept": [True, False, True],
            "mixed": [None, 0.5, "x"],
            "kind": pd.Categorical(["b", "a", None]),
        }
    )
    assert format_tsv(frame).splitlines() == [
        "name\treads\tratio\tnovel\tkept\tmixed\tkind",
        "001\t1\t0.333333\ttrue\ttrue\t\tb",
        "\t0\t\t\tfalse\t0.5\ta",
        "Río Negro\t12345678901\t1\tfalse\ttrue\tx\t",
    ]


def test_special_characters_are_read_back_unchanged():
    names = ['5" net', "a\tb", "two\nlines", "=1+1", " spaced ", "a,b;c"]
    frame = pd.DataFrame([names, names[::-1]], columns=names)
    assert pd.read_csv(io.StringIO(format_tsv(frame)), sep="\t").equals(frame)


def test_no_rows_no_values_and_a_repeated_heading():
    assert format_tsv(pd.DataFrame(columns=["a", "a"])) == "a\ta\n"
    assert format_tsv(pd.DataFrame({"a": [None], "b": [np.nan], "c": [1]})) == "a\tb\tc\n\t\t1\n"


def test_a_long_table_of_categories_is_written_as_its_text(tmp_path):
    numbers = np.arange(2 * ROW_BATCH_SIZE + 1)
    names = np.array(["a", 'b"', ""])[numbers % 3]
    plain = pd.DataFrame({"name": names, "ratio": numbers / 8, "reads": numbers, "other": names})
    categorical = plain.astype({"name": "category", "other": "category"})
    parsed = pd.read_csv(io.StringIO(format_tsv(categorical)), sep="\t", keep_default_na=False)
    pd.testing.assert_frame_equal(parsed, plain, rtol=1e-5)
    write_parquet(tmp_path / "t.parquet", categorical, pa.schema([("name", pa.string())]))
    pd.testing.assert_frame_equal(read_parquet(tmp_path / "t.parquet"), plain)


def test_a_mapping_of_arrays_is_written_like_a_frame_without_importing_pandas(tmp_path):
    code = """
import sys
from pathlib import Path
import numpy as np
import pyarrow as pa
from fyke.core.arrow import convert_to_arrow
from fyke.core.frames import write_parquet, write_tsv

columns = {
    "name": np.array(['Río "Negro"', ""], object),
    "ratio": np.array([1 / 3, np.nan]),
    "reads": np.arange(4)[::2],
    "novel": convert_to_arrow(np.array([True, True]), is_null=np.array([True, False])),
}
write_tsv(Path("table.tsv"), columns)
write_parquet(Path("table.parquet"), columns, pa.schema([("name", pa.string())]))
assert "pandas" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True)
    expected = 'name\tratio\treads\tnovel\n"Río ""Negro"""\t0.333333\t0\t\n\t\t2\ttrue\n'
    assert (tmp_path / "table.tsv").read_text() == expected
    assert format_tsv(read_parquet(tmp_path / "table.parquet")) == expected
