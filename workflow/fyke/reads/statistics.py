"""Read tracking: what a reads job records about each library, beside its sequence counts."""

import json
from collections.abc import Container, Iterable
from dataclasses import asdict, dataclass, field, replace
from enum import Enum
from pathlib import Path

from fyke.core.atomic import write_text
from fyke.core.errors import DataError, make_input_error

MIN_READS_FOR_YIELD = 1000  # reads
MIN_YIELD = 0.02  # the fraction of reads kept

REMEDIES = {
    "poly_g": "Ask the sequencing centre whether a read of the run failed",
    "unmerged": "Check that the files are mates with good read ends, or use --methods cnn-raw",
    "no_primer": "Check the primers in the sheet, or leave them out if they are already trimmed",
    "one_primer": "Check that both primers are right and 5' to 3', and that reads span the insert",
    "unknown_tag": "Check that the sheet has this library's tags, each 5' to 3'",
    "unused_tag_pair": "Check which forward tag goes with which reverse tag in the sheet",
    "too_short": "Check reading.min_length; if it is right, the PCRs gave only primer dimers",
    "too_long": "Check reading.max_length",
    "ambiguous_base": "Check the sequencing run for a failed cycle",
}


class MateLayout(Enum):
    """Where a lane has its second mates. The value is the note for the user."""

    AS_LISTED = ""
    INTERLEAVED = "The mates alternate in one file, and were paired."
    CONCATENATED = "Each read consists of both mates, as from fastq-dump, and was split."


@dataclass(frozen=True)
class ReadStatistics:
    library: str
    fates: dict[str, dict[str, int]]  # read counts by PCR and fate; the last PCR, "", is none
    reversed_reads: int
    phred_offset: int
    binned_qualities: bool
    checksums: dict[str, str]  # SHA-256 by path
    notes: list[str] = field(default_factory=list)  # for the user, on the layout that was detected

    @property
    def pcrs(self) -> list[str]:
        return list(self.fates)[:-1]

    def count_reads(self, fate: str | None = None) -> int:
        """Return the number of reads with `fate`, or of all reads."""
        by_pcr = self.fates.values()
        return sum(fates.get(fate, 0) if fate else sum(fates.values()) for fates in by_pcr)

    def keep_other_markers(self, marker_pcrs: Container[tuple[str, str]]) -> ReadStatistics:
        """Return a copy in which all reads of the PCRs outside `marker_pcrs` count as kept.

        One marker's length limits may reject another's inserts, which says nothing of the yield.
        """
        others = (pcr for pcr in self.pcrs if (self.library, pcr) not in marker_pcrs)
        kept = {pcr: {"kept": sum(self.fates[pcr].values())} for pcr in others}
        return replace(self, fates=self.fates | kept)


def save_statistics(path: Path, statistics: Iterable[ReadStatistics]) -> None:
    write_text(path, json.dumps([asdict(entry) for entry in statistics]))


def load_statistics(paths: Iterable[Path]) -> list[ReadStatistics]:
    return [ReadStatistics(**entry) for path in paths for entry in json.loads(path.read_bytes())]


def find_yield_errors(statistics: list[ReadStatistics]) -> list[DataError]:
    """Return an error for each library with a yield below `MIN_YIELD`, a sign of a wrong sheet.

    A library of one PCR may be a blank or a failed sample, so all of those count as one library.
    """
    groups = [[entry] for entry in statistics if len(entry.pcrs) > 1]
    groups.append([entry for entry in statistics if len(entry.pcrs) == 1])
    errors = []
    for group in groups:
        read_count = sum(entry.count_reads() for entry in group)
        kept_count = sum(entry.count_reads("kept") for entry in group)
        if read_count >= MIN_READS_FOR_YIELD and kept_count < MIN_YIELD * read_count:
            losses = {fate: sum(entry.count_reads(fate) for entry in group) for fate in REMEDIES}
            fate = max(losses, key=losses.__getitem__)
            cause = f"only {kept_count:,} of {read_count:,} reads are usable"
            cause += f"; {losses[fate]:,} ended as {fate}"
            others = f" and {len(group) - 1} more" if len(group) > 1 else ""
            path, location = next(iter(group[0].checksums)), f"library {group[0].library}{others}"
            errors.append(make_input_error(path, cause, REMEDIES[fate], location))
    return errors
