"""The experimental design that a sample sheet describes: libraries, and the PCRs in each."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import product
from pathlib import Path
from typing import Self

from fyke.sequence.primer_overlap import measure_3_prime_distances


@dataclass(frozen=True)
class Primers:
    """A normalised primer pair, both 5' to 3'. Both are empty if the reads are already trimmed."""

    forward: str
    reverse: str


@dataclass(frozen=True, order=True)
class PrimerMix:
    """The primers of one PCR. Those of each end overlap, and the innermost come first."""

    forward: tuple[str, ...]
    reverse: tuple[str, ...]

    @classmethod
    def from_primers(cls, forward: Iterable[str], reverse: Iterable[str]) -> Self:
        return cls(*(tuple(measure_3_prime_distances(end) or ()) for end in (forward, reverse)))

    @property
    def first_pair(self) -> Primers:
        return Primers(self.forward[0], self.reverse[0])

    def list_pairs(self) -> dict[Primers, tuple[int, int]]:
        """Return every pair that can form a product, and its extra bases at both ends.

        The extra bases lie between a primer and the innermost 3' end among its variants. Without
        them, all the products of a template have the same insert.
        """
        ends = (measure_3_prime_distances(end) or {} for end in (self.forward, self.reverse))
        return {
            Primers(forward, reverse): (forward_distance, reverse_distance)
            for (forward, forward_distance), (reverse, reverse_distance) in product(
                *(distances.items() for distances in ends)
            )
        }

    def list_inner_pairs(self) -> list[Primers]:
        """Return a few pairs that together have every primer that is adjacent to the insert."""
        inner = [pair for pair, distances in self.list_pairs().items() if not any(distances)]
        first = self.first_pair
        return [p for p in inner if p.forward == first.forward or p.reverse == first.reverse]


# The bases between the forward and the reverse tag and their primers. None is to be detected.
LinkerLengths = tuple[int | None, int | None]


@dataclass(frozen=True)
class TagPair:
    """The primers and tags that identify a PCR's reads. An empty tag means an untagged primer."""

    pcr: str
    primers: Primers
    forward_tag: str = ""
    reverse_tag: str = ""
    mix: PrimerMix | None = None  # only for several pairs, of which `primers` is the first
    linker_lengths: LinkerLengths = (None, None)

    @property
    def all_primers(self) -> PrimerMix:
        return self.mix or PrimerMix((self.primers.forward,), (self.primers.reverse,))


@dataclass(frozen=True)
class Lane:
    """The absolute paths of a FASTQ file and, for paired reads, its mate."""

    r1: Path
    r2: Path | None = None

    @property
    def files(self) -> list[Path]:
        return [self.r1, self.r2] if self.r2 else [self.r1]


@dataclass(frozen=True)
class Library:
    """Reads that are demultiplexed together. It has no metadata, on which counts do not depend."""

    name: str
    lanes: tuple[Lane, ...]
    tag_pairs: tuple[TagPair, ...]

    @property
    def files(self) -> list[Path]:
        return [file for lane in self.lanes for file in lane.files]


@dataclass(frozen=True)
class Pcr:
    """The metadata of one PCR, which `library` and `name` identify."""

    library: str
    name: str
    sample: str
    marker: str = ""
    control: str = ""  # "negative", "positive" or empty
    site: str = ""
    region: str = ""
    latitude: float | None = None
    longitude: float | None = None
    others: dict[str, str] = field(default_factory=dict)  # the sheet's extra columns


@dataclass(frozen=True)
class SampleSheet:
    libraries: tuple[Library, ...]
    pcrs: tuple[Pcr, ...]
    inferred_markers: dict[str, Primers] = field(default_factory=dict)  # with a pair of each


def make_pcr_labels(pcrs: list[Pcr]) -> list[str]:
    """Return a unique label for each PCR: its name, or `library/name` if the name repeats."""
    name_counts = Counter(pcr.name for pcr in pcrs)
    return [pcr.name if name_counts[pcr.name] == 1 else f"{pcr.library}/{pcr.name}" for pcr in pcrs]
