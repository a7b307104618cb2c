"""Writes the sequences of a result table as FASTA."""

from pathlib import Path

import pandas as pd

from fyke.core.atomic import write_text


def write_fasta(path: Path, table: pd.DataFrame) -> None:
    """Write a record for each row of `table`, from its columns `id` and `sequence`."""
    records = zip(table["id"].tolist(), table["sequence"].tolist(), strict=True)
    write_text(path, "".join(f">{id_}\n{sequence}\n" for id_, sequence in records))
