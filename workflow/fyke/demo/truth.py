"""Compares a method's detections with the demo's ground truth."""

from dataclasses import dataclass
from pathlib import Path

from fyke.core.ranks import UNKNOWN
from fyke.core.table_reader import read_table
from fyke.demo.fauna import RANKS

Occurrence = tuple[str, str]  # a sample and a taxon


@dataclass(frozen=True)
class Comparison:
    method: str
    found: set[Occurrence]
    """Species in a sample that were assigned to the lowest rank that the reference allows."""
    missed: set[Occurrence]
    """The other species in each sample, even if a higher rank was assigned correctly."""
    false: set[Occurrence]
    """Taxa of any rank that were named in a sample, or a blank, which held no member of them."""

    @property
    def summary(self) -> str:
        total = len(self.found) + len(self.missed)
        return (
            f"{self.method} found {len(self.found)} of the {total} occurrences of a species in a "
            f"sample, missed {len(self.missed)}, and named {len(self.false)} that were not there."
        )


def compare_with_truth(results: Path, truth: Path, method: str) -> Comparison:
    """Compare `results`/`method`/detections.tsv with the truth.tsv of `simulate_survey`."""
    detected = set(_read_rows(results / method / "detections.tsv", ["sample", "taxon"]))
    rows = _read_rows(truth, ["sample", "known_rank", *RANKS])
    present = {(sample, taxon) for sample, _, *lineage in rows for taxon in lineage}
    found: set[Occurrence] = set()
    missed: set[Occurrence] = set()
    for sample, known_rank, *lineage in rows:
        acceptable = {(sample, name) for name in lineage[RANKS.index(known_rank) :]}
        (found if acceptable & detected else missed).add((sample, lineage[-1]))
    false = {(sample, taxon) for sample, taxon in detected - present if taxon != UNKNOWN}
    return Comparison(method, found, missed, false)


def _read_rows(path: Path, columns: list[str]) -> list[tuple[str, ...]]:
    return list(zip(*map(read_table(path, columns).get_column, columns), strict=True))
