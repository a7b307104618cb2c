import bz2
import csv
import gzip
import lzma
import random
from compression import zstd

import openpyxl
import pytest

from fyke.core.errors import DataError
from fyke.core.table_reader import parse_number, read_table

NAMES = ["001", "NA", "1e5", "Río Negro", "a/b", "#1", "A-1"]
CLEAN = "sample\tforward_tag\n" + "".join(f"{name}\tACGT\n" for name in NAMES)

ENCODED_TABLES = {
    "clean": CLEAN,
    "commas": CLEAN.replace("\t", ","),
    "semicolons": CLEAN.replace("\t", ";"),
    "byte-order mark": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "Excel's Unicode text": CLEAN.replace("\n", "\r\n").encode("utf-16"),
    "UTF-16, high byte first": ("\ufeff" + CLEAN).encode("utf-16-be"),
    "UTF-16 without a byte-order mark": CLEAN.encode("utf-16-le"),
    "UTF-16, high byte first, without a byte-order mark": CLEAN.encode("utf-16-be"),
    "UTF-32": CLEAN.encode("utf-32"),
    "bzip2": bz2.compress(CLEAN.encode()),
    "xz": lzma.compress(CLEAN.encode()),
    "zstd": zstd.compress(CLEAN.encode()),
    "CR": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "other headings": CLEAN.replace("sample\tforward_tag", " Sample \tForward Tag"),
    "extra spaces": CLEAN.replace("\t", "\xa0 , "),
    "pasted spaces": CLEAN.replace("o N", "o\xa0N").replace("001", "\u200b001"),
    "long preamble": "# a note\n\n" * 200 + CLEAN,
    "empty rows": CLEAN.replace("\n", "\n\t\n\n"),
    "empty columns": CLEAN.replace("\n", "\t\t\n"),
    "title": "Sample\nRun 4, spring; draft\n\n" + CLEAN,
    "comment": CLEAN + "# checked twice\n",
    "joined files": CLEAN + "\ufeffsample\tforward_tag\n",
    "quotes": '"' + CLEAN.rstrip().replace("\t", '","').replace("\n", '"\n"') + '"',
}


def read_from_bytes(tmp_path, content, required=("sample",)):
    path = tmp_path / "table.txt"
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return read_table(path, required, ["forward_tag"])


@pytest.mark.parametrize("form", ENCODED_TABLES)
def test_spreadsheet_saved_table_equals_the_clean_one(tmp_path, form):
    table = read_from_bytes(tmp_path, ENCODED_TABLES[form])
    assert table.get_column("sample") == NAMES
    assert table.get_column("forward_tag") == ["ACGT"] * len(NAMES)
    assert table.get_column("absent") == [""] * len(NAMES)


def test_gzip_is_read_and_a_truncated_one_rejected(tmp_path):
    compressed = gzip.compress(CLEAN.encode())
    assert read_from_bytes(tmp_path, compressed).get_column("sample") == NAMES
    with pytest.raises(DataError, match="cannot be read"):
        read_from_bytes(tmp_path, compressed[:-9])


def test_workbook_cells_are_read_as_displayed(tmp_path):
    workbook = openpyxl.Workbook()
    workbook.active.append(["Notes on the run"])
    sheet = workbook.create_sheet()
    for row in [["Spring"], [], ["Sample", "region"], [1, "north"], ["1e5"], [12, 3.5]]:
        sheet.append(row)
    sheet["A4"].number_format = "000"
    sheet.merge_cells("B4:B5")
    workbook.save(tmp_path / "book.xlsx")
    table = read_table(tmp_path / "book.xlsx", ["sample"])
    assert table.get_column("sample") == ["001", "1e5", "12"]
    assert table.get_column("region") == ["north", "north", "3.5"]
    assert table.get_row_number(0) == 4


def test_one_column_keeps_its_commas(tmp_path):
    table = read_from_bytes(tmp_path, "species\nSalmo trutta Linnaeus, 1758\n", ["species"])
    assert table.get_column("species") == ["Salmo trutta Linnaeus, 1758"]


def test_bare_quotes_in_tab_separated_names_are_kept(tmp_path):
    table = read_from_bytes(tmp_path, 'sample\tx\n"Big" river\t1\n"b\t2\nc\t3\n')
    assert table.get_column("sample") == ['"Big" river', '"b', "c"]


def test_ditto_marks_merge_no_rows(tmp_path):
    text = 'sample,site,note\na,x,\nb,",\nc,",\n'
    assert read_from_bytes(tmp_path, text.replace(",", "\t")).get_column("sample") == [
        "a",
        "b",
        "c",
    ]
    with pytest.raises(DataError, match="row 3: a quote is not closed"):
        read_from_bytes(tmp_path, text)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no header row"),
        ("name\tforward_tag\n", "no column 'sample' among name, forward_tag"),
        ("sample,latitude\n\na,3,5\n", "row 3: there are 3 cells under 2 headings"),
        ('sample,x\na,1\n"b,2\nc,3\n', "row 3: a quote is not closed"),
        ("sample\nRío\nx".encode("cp1252"), "line 2: 'R\ufffdo' is not UTF-8.*'CSV UTF-8'"),
        ("sample\rRío\rx".encode("mac_roman"), "line 2: 'R\ufffdo' is not UTF-8"),
        (b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1", "an xls or a locked workbook"),
        (gzip.compress(b"sample")[:10] + b"\xff" * 40, "cannot be read"),
        (lzma.compress(b"sample")[:20] + b"\xff" * 40, "cannot be read"),
        (b"PK\x03\x04 truncated", "not a complete xlsx"),
        ("sample,forwrad tag\na,b\n", "column forwrad tag: .* looks like forward_tag"),
        ("sample,Sample\na,b\n", "several columns are headed 'sample'"),
    ],
)
def test_unusable_table_is_rejected_with_the_cause(tmp_path, content, message):
    with pytest.raises(DataError, match=message):
        read_from_bytes(tmp_path, content).get_column("sample")


def test_numbers_take_a_decimal_comma():
    assert [parse_number(cell) for cell in ["-3,5", "3.5", "1e-2"]] == [-3.5, 3.5, 0.01]
    assert {parse_number(cell) for cell in ["", "nan", "inf", "1,234.5", "3°N", "1_0"]} == {None}


@pytest.mark.parametrize("seed", range(30))
def test_output_of_a_csv_writer_round_trips(tmp_path, seed):
    rng = random.Random(seed)
    cells = ["".join(rng.choices("ab1é,;\t\"' \n", k=rng.randrange(6))) for _ in range(20)]
    with (tmp_path / "table.csv").open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file, delimiter=rng.choice("\t,;"))
        writer.writerows([("sample", "note"), *enumerate(cells)])
    table = read_table(tmp_path / "table.csv", ["sample"])
    assert table.get_column("note") == [cell.strip() for cell in cells]


def test_workbook_numbers_keep_shown_zeros_and_hidden_digits(tmp_path):
    workbook = openpyxl.Workbook()
    workbook.active.append(["sample"])
    for row, (value, style) in enumerate([(1.1, "0.0"), (1.1, "0.00"), (-4.4712, "0.00")], 2):
        workbook.active.cell(row, 1, value).number_format = style
    workbook.save(tmp_path / "a.xlsx")
    names = read_table(tmp_path / "a.xlsx", ["sample"]).get_column("sample")
    assert names == ["1.1", "1.10", "-4.4712"]


def test_a_table_spread_over_worksheets_is_rejected_until_one_is_left(tmp_path):
    workbook = openpyxl.Workbook()
    for sheet in (workbook.active, workbook.create_sheet("plate 2")):
        sheet.append(["sample", "r1"])
        sheet.append([sheet.title, "a.fq"])
    workbook.save(tmp_path / "a.xlsx")
    with pytest.raises(DataError, match="2 worksheets have the same headings"):
        read_table(tmp_path / "a.xlsx", ["sample"])
    workbook.worksheets[0].sheet_state = "hidden"
    workbook.save(tmp_path / "a.xlsx")
    assert read_table(tmp_path / "a.xlsx", ["sample"]).get_column("sample") == ["plate 2"]
