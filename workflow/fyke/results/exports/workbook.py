"""Writes results.xlsx. Strings are stored as text, so that no name becomes a formula or a date."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd
import xlsxwriter
from scipy.sparse import csr_array

from fyke import __version__
from fyke.core.sparse import iterate_rows
from fyke.results.exports.formats import FIXED_CREATION_DATE, OtuTable
from fyke.results.run_results import RunResults

MAX_EXCEL_ROWS, MAX_EXCEL_COLUMNS = 1_048_576, 16_384
MAX_DENSE_CELLS = 250_000  # a larger sheet omits its zeros, which are slow to write and to open
SEQUENCE_COLUMNS = [
    *("id", "taxon", "rank", "lineage", "confidence", "identity", "inferred", "candidates"),
    *("reads", "sequence"),
]


class Workbook:
    """An XLSX file that is written row by row, and ends with a sheet that describes the others."""

    def __init__(self, path: Path) -> None:
        self._book = xlsxwriter.Workbook(path, {"constant_memory": True, "tmpdir": path.parent})
        properties = {"created": FIXED_CREATION_DATE, "comments": f"Fyke {__version__}"}
        self._book.set_properties(properties)
        self._header_format = self._book.add_format({"bold": True, "bottom": 1})
        self._descriptions: dict[str, str] = {}

    def add_sheet(
        self,
        name: str,
        description: str,
        table: pd.DataFrame,
        counts: csr_array | None = None,
        samples: Sequence[str] = (),
        max_column_width: int = 36,
    ) -> None:
        """Add the columns of `table`, followed by `counts` of shape (row_count, sample_count)."""
        headings = [*table.columns, *samples]
        if len(table) >= MAX_EXCEL_ROWS or len(headings) > MAX_EXCEL_COLUMNS:
            self._descriptions[name] = "Too large for Excel, and left out. See the TSV files."
            return
        is_dense = len(table) * len(samples) <= MAX_DENSE_CELLS
        self._descriptions[name] = description + ("" if is_dense else " An empty cell is 0 reads.")
        sheet = self._book.add_worksheet(name)
        sheet.freeze_panes(1, 1)
        columns = [column.tolist() for _, column in table.items()]
        for index, heading in enumerate(headings):
            cells = [heading, *(columns[index][:200] if index < len(columns) else ())]
            width = max(len(str(cell)) for cell in cells) + 2
            sheet.set_column(index, index, min(width, max_column_width))
            sheet.write_string(0, index, heading, self._header_format)
        count_rows = None if counts is None else iterate_rows(counts)
        for row, values in enumerate(zip(*columns, strict=True), 1):
            for index, value in enumerate(values):
                if not isinstance(value, str):
                    if not pd.isna(value):
                        sheet.write(row, index, value)
                elif value:
                    sheet.write_string(row, index, value)
            if count_rows:
                reads = dict.fromkeys(range(len(samples)), 0) if is_dense else {}
                reads.update(zip(*(array.tolist() for array in next(count_rows)), strict=True))
                for sample, count in reads.items():
                    sheet.write_number(row, len(columns) + sample, count)

    def close(self) -> None:
        contents = pd.DataFrame(list(self._descriptions.items()), columns=["sheet", "contents"])
        self.add_sheet("About", "", contents, max_column_width=110)
        self._book.close()


def write_workbook(path: Path, run: RunResults, otu_table: OtuTable) -> None:
    """Write the taxa of every method, the MOTUs of `otu_table`, the samples and the read fates."""
    book, samples = Workbook(path), run.samples["sample"].tolist()
    for method in run.methods:
        taxa = method.taxa.filter(["taxon", "rank", "lineage", "inferred", "new_record", "reads"])
        description = f"Taxa by samples according to {method.name}, after curation."
        book.add_sheet(f"Taxa {method.name}", description, taxa, method.sample_counts, samples)
    if "sequence" in otu_table.otus:
        columns, description = ["id", "reads", "sequence"], "MOTUs by samples."
        if run.methods:
            columns = [name for name in SEQUENCE_COLUMNS if name in otu_table.otus]
            description = f"Curated MOTUs by samples, with the taxa of {run.methods[0].name}."
        book.add_sheet("MOTUs", description, otu_table.otus[columns], otu_table.counts, samples)
    book.add_sheet("Samples", "The samples of the sample sheet.", run.samples)
    book.add_sheet("Reads", "Read tracking: the fate of every read. Some match no PCR.", run.fates)
    book.close()
