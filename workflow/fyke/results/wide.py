"""Writes wide tables, which have a column of read counts for each PCR or sample."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from fyke.core.arrays import Indices, pack_keys
from fyke.core.atomic import atomic_path
from fyke.core.frames import format_tsv


def write_wide_table(
    path: Path,
    annotations: pd.DataFrame,
    headings: Sequence[str],
    rows: Indices,
    columns: Indices,
    reads: Indices,
) -> None:
    """Write a TSV file of annotations and counts, without building the dense matrix.

    Parameters
    ----------
    annotations
        The leading columns, with one row for each row of counts. No cell contains a line break.
    headings
        The names of the count columns.
    rows, columns, reads
        The counts in coordinate format, each of shape (entry_count,). Duplicates are summed.
    """
    sums = pd.Series(reads).groupby(pack_keys(rows, columns, len(headings))).sum()
    counts = _format_counts(sums.index.to_numpy(), sums.to_numpy(), len(annotations), len(headings))
    prefixes = format_tsv(annotations).split("\n")[1:-1]
    with atomic_path(path) as temporary, temporary.open("w", encoding="utf-8", newline="") as file:
        file.write(format_tsv(pd.DataFrame(columns=[*annotations.columns, *headings])))
        file.writelines(f"{prefix}{text}\n" for prefix, text in zip(prefixes, counts, strict=True))


def _format_counts(indices: Indices, values: Indices, height: int, width: int) -> Iterator[str]:
    """Yield the text of each row of a matrix that has `values` at the sorted flat `indices`."""
    offsets = np.searchsorted(indices, np.arange(height + 1) * width).tolist()
    for row in range(height):
        entries = slice(offsets[row], offsets[row + 1])
        parts, next_index = [], row * width
        for index, value in zip(indices[entries].tolist(), values[entries].tolist(), strict=True):
            parts.append("\t0" * (index - next_index) + f"\t{value}")
            next_index = index + 1
        yield "".join(parts) + "\t0" * ((row + 1) * width - next_index)
