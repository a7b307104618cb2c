"""The stage of the rule `prepare`."""

import csv
from collections.abc import Sequence
from pathlib import Path

from fyke.core.atomic import atomic_path
from fyke.reference.prepare import Rejection, load_reference
from fyke.reference.settings import ReferenceSettings
from fyke.samplesheet.design import Primers


def prepare_reference(
    reference: Path | Sequence[Path],
    taxonomy: Path | None,
    primers: tuple[Primers, ...],
    settings: ReferenceSettings,
    prepared: Path,
    rejected: Path,
) -> None:
    """Write the result of `load_reference` to `prepared` (JSON) and `rejected` (TSV)."""
    barcodes, rejections = load_reference(reference, taxonomy, primers, settings)
    write_rejections(rejected, rejections)
    barcodes.save(prepared)


def write_rejections(path: Path, rejections: list[Rejection]) -> None:
    """Write rejected_references.tsv, without pandas, whose import would double the job's time."""
    with atomic_path(path) as temporary, temporary.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, delimiter="\t", lineterminator="\n")
        writer.writerow(Rejection._fields)
        writer.writerows((*row[:-1], str(row.species_lost).lower()) for row in rejections)
