"""Previews the first records of FASTQ files: their read names, known primers and tags.

It is plain Python, so that drafting and validating a sheet load neither NumPy nor numba.
"""

import re
from collections import Counter
from dataclasses import dataclass
from functools import cache
from itertools import groupby, islice
from pathlib import Path

from fyke.core.content import READ_ERRORS
from fyke.core.errors import make_input_error
from fyke.core.source import bundled
from fyke.core.table_reader import read_table
from fyke.samplesheet.design import Lane, Primers
from fyke.sequence.alphabet import encode_sequence, normalise_sequence

PRIMER_SEARCH_LENGTH = 60  # bases from the start of a read
MIN_READ_FRACTION, MIN_READ_COUNT = 0.05, 3  # for a primer or a second tag to count as present
MIN_RELATIVE_COUNT = 0.8  # the ratio above which two read counts are treated as equal
TAG_SUFFIX_LENGTH = 6  # the bases before a primer that are examined for tags
INTERLEAVING_SAMPLE_SIZE = 100  # records
MAX_TAG_COUNT = 500  # random bases give thousands of distinct suffixes

_MATE_NUMBER = re.compile(r"/[1-4]$|(\.\d+)\.[1-4]$")

Prefixes = dict[int, str]  # the first bases of reads, by read index


@dataclass(frozen=True)
class PrimerPreset:
    name: str
    marker: str
    primers: Primers


@dataclass(frozen=True)
class DetectedPrimers:
    preset: PrimerPreset
    is_tagged: tuple[bool, bool]  # for the forward and the reverse primer


def read_first_name(path: Path) -> str:
    """Return the first read's name with its `@` and without a mate number, or "" if it has none."""
    return "".join(_read_first_names(path, 1))


def has_interleaved_mates(path: Path) -> bool:
    """Return whether most of the first records come in adjacent twos that share a read name."""
    names = _read_first_names(path, INTERLEAVING_SAMPLE_SIZE)
    # A final `.1` or `_1` may be a mate number or a record number, so one match is no evidence.
    stems = [re.sub(r"[._][12]$", "", name) for name in names]
    pair_counts = (sum(len(list(run)) == 2 for _, run in groupby(keys)) for keys in (names, stems))
    return any(
        4 * count > len(names) and count >= min_count
        for min_count, count in enumerate(pair_counts, 1)
    )


def read_first_sequences(path: Path, record_count: int) -> list[str]:
    """Return the bases of the first `record_count` records, in upper case."""
    return [bases.upper() for bases in _read_first_lines(path, record_count)[1::4]]


@cache
def load_primer_presets() -> list[PrimerPreset]:
    columns = ("name", "marker", "forward_primer", "reverse_primer")
    table = read_table(bundled("resources") / "primers.tsv", columns)
    return [
        PrimerPreset(name, marker, Primers(*map(normalise_sequence, primers)))
        for name, marker, *primers in zip(*map(table.get_column, columns), strict=True)
    ]


def detect_primers(lane: Lane, record_count: int) -> list[DetectedPrimers]:
    """Return a preset for each marker found in the first `record_count` records of each file."""
    reads = [read for path in lane.files for read in read_first_sequences(path, record_count)]
    min_count = max(MIN_READ_COUNT, MIN_READ_FRACTION * len(reads))
    unassigned = {index: read[:PRIMER_SEARCH_LENGTH] for index, read in enumerate(reads)}
    detected = []
    while candidates := _find_candidates(unassigned, min_count, is_paired=lane.r2 is not None):
        preset = _choose_outermost(candidates)
        forward, reverse = candidates[preset]
        detected.append(DetectedPrimers(preset, (_has_tags(forward), _has_tags(reverse))))
        # Also remove the reads of overlapping presets, in which the chosen primer has an error.
        for other_forward, other_reverse in candidates.values():
            if other_forward.keys() & forward.keys():
                for index in other_forward | other_reverse:
                    unassigned.pop(index, None)
    return detected


def _read_first_names(path: Path, record_count: int) -> list[str]:
    headers = _read_first_lines(path, record_count)[::4]
    return [_MATE_NUMBER.sub(r"\1", "".join(header.split()[:1])) for header in headers]


def _read_first_lines(path: Path, record_count: int) -> list[str]:
    from xopen import xopen  # slow to import, and most jobs that read a sheet do not need it

    try:
        with xopen(path, "rt", threads=0, encoding="latin-1") as text:
            return [line.strip() for line in islice(text, 4 * record_count)]
    except READ_ERRORS as error:
        cause = f"the file cannot be read ({error})"
        raise make_input_error(path, cause, "Download or copy it again") from None


def _find_candidates(
    reads: Prefixes, min_count: float, is_paired: bool
) -> dict[PrimerPreset, tuple[Prefixes, Prefixes]]:
    """Return the presets with enough matches, and the bases before their two primers."""
    text = "\n".join(reads.values())
    candidates = {}
    for preset in load_primer_presets():
        patterns = compile_regex(preset.primers.forward), compile_regex(preset.primers.reverse)
        if any(pattern.search(text) for pattern in patterns):
            forward, reverse = (_find_prefixes(pattern, reads) for pattern in patterns)
            if len(forward) >= min_count and (len(reverse) >= min_count or not is_paired):
                candidates[preset] = (forward, reverse)
    return candidates


def _find_prefixes(pattern: re.Pattern[str], reads: Prefixes) -> Prefixes:
    matches = ((index, pattern.search(read)) for index, read in reads.items())
    return {index: match.string[: match.start()] for index, match in matches if match}


def _choose_outermost(candidates: dict[PrimerPreset, tuple[Prefixes, Prefixes]]) -> PrimerPreset:
    """Prefer MiFish to Tele02, whose sites lie inside it. Ties go to the first preset listed."""
    max_count = max(len(forward) for forward, _ in candidates.values())
    offsets = {
        preset: sum(map(len, forward.values())) / len(forward)
        for preset, (forward, _) in candidates.items()
        if len(forward) >= MIN_RELATIVE_COUNT * max_count
    }
    return next(preset for preset, offset in offsets.items() if offset < min(offsets.values()) + 2)


@cache
def compile_regex(primer: str) -> re.Pattern[str]:
    """Return a pattern for the exact matches of a degenerate primer."""
    allowed_bases = (
        "".join(base for base in "ACGT" if encode_sequence(base)[0] & code)
        for code in encode_sequence(primer)
    )
    return re.compile("".join(f"[{bases}]" for bases in allowed_bases))


def _has_tags(prefixes: Prefixes) -> bool:
    """Return whether several k-mers recur before a primer, unlike in a random or fixed spacer."""
    suffixes = Counter(
        bases[-TAG_SUFFIX_LENGTH:] for bases in prefixes.values() if len(bases) >= TAG_SUFFIX_LENGTH
    )
    total = suffixes.total()
    if not suffixes or total < MIN_RELATIVE_COUNT * len(prefixes):
        return False
    mode = max(suffixes, key=suffixes.__getitem__)
    dissimilar_count = sum(
        count
        for suffix, count in suffixes.items()
        if sum(map(str.__ne__, suffix, mode, strict=True)) > 1
    )
    # By Simpson's index, the effective number of suffixes is all pairs over equal pairs.
    equal_pair_count = sum(count * (count - 1) for count in suffixes.values())
    is_recurring = equal_pair_count > total * (total - 1) / MAX_TAG_COUNT
    has_second_tag = dissimilar_count >= max(MIN_READ_COUNT, MIN_READ_FRACTION * total)
    return is_recurring and equal_pair_count >= total / 4 and has_second_tag
