"""Interprets the names that sequencers, trimmers and SRA give to FASTQ files, for `fyke init`."""

import re
from collections import Counter, defaultdict
from pathlib import Path

from fyke.samplesheet.columns import FASTQ_SUFFIX
from fyke.samplesheet.design import Lane
from fyke.samplesheet.fastq_preview import read_first_name, read_first_sequences
from fyke.samplesheet.libraries import get_lane_stem

MATE_MARKERS = (
    *(("r1", "r2"), ("read1", "read2"), ("1", "2"), ("1p", "2p")),
    *(("f", "r"), ("fw", "rv"), ("fwd", "rev"), ("forward", "reverse")),
    *(("r1", "r3"), ("1", "3"), ("2", "3"), ("1", "4"), ("3", "4")),  # around index reads
)
MAX_INDEX_READ_LENGTH, INDEX_READ_SAMPLE_SIZE = 24, 20
_INDEX_FILE = re.compile(r"_I[12](_\d{3})?\.f")
_UNASSIGNED_FILE = re.compile(
    r"(?i)(^|[._-])un(determined|assigned|matched|decoded|classified|identified)[._-]"
    r"|^unknown([._-]R?[12])?\.f"
)
_ORPHAN_FILE = re.compile(r"(?i)[._-]([12]U|unpaired|singles|singletons?|orphans?)[._-]")
_VALIDATED_SUFFIX = re.compile(r"_val_[12](?=\.f)")  # of Trim Galore
_TRIMMER_SUFFIX = re.compile(r"(?i)([._-](val|paired|trimmed))+$")
_CHUNK_NUMBER = re.compile(r"(?<=_R[123]_)\d{3}(?=[._])")
_LANE_NUMBER = re.compile(r"_(?:L(?P<padded>00?\d)|(?:L|(?i:lane))(?P<short>\d))(?=[._]|$)")
_LANE_IN_READ_NAME = re.compile(r"@(?:[^:]*:\d+:[^:]*:(\d):\d+:\d+:\d+|\w+L(\d)C\d{3}R\d{3})")


def pair_files(files: list[Path]) -> tuple[list[Lane], dict[str, list[Path]]]:
    """Return the lanes among `files`, and the files that are left out, by what they are."""
    read_names = {file: read_first_name(file) for file in files}
    name_counts = Counter(read_names.values())
    index_files = [
        file
        for file in files
        if _INDEX_FILE.search(file.name)
        or (name_counts[read_names[file]] > 1 and _has_index_reads(file))
    ]
    remaining = sorted(set(files).difference(index_files))
    unassigned = [file for file in remaining if _UNASSIGNED_FILE.search(file.name)]
    if unassigned == remaining:  # a run that is demultiplexed by tags alone
        unassigned = []
    lanes = _pair_mates({file: read_names[file] for file in set(remaining).difference(unassigned)})
    orphans = _find_orphans(lanes)
    copies = _find_trimmed_copies([lane for lane in lanes if lane not in orphans])
    excluded = {
        "index or undetermined reads": sorted(index_files + unassigned),
        "reads that lost their mates": [file for lane in orphans for file in lane.files],
        "trimmed copies of other files": [file for lane in copies for file in lane.files],
    }
    return sorted(set(lanes).difference(orphans, copies), key=lambda lane: lane.r1), excluded


def get_file_stem(lane: Lane) -> str:
    """Return `get_lane_stem` without a chunk number and without the suffixes of trimmers."""
    names = [_CHUNK_NUMBER.sub("001", file.name) for file in lane.files]
    original_names = [_VALIDATED_SUFFIX.sub("", name) for name in names]
    if len(set(original_names)) == len(names):
        names = original_names
    for index, name in enumerate(names):
        stem = FASTQ_SUFFIX.sub("", name)
        names[index] = (_TRIMMER_SUFFIX.sub("", stem) or stem) + name[len(stem) :]
    stem = get_lane_stem(Lane(*map(Path.with_name, lane.files, names, strict=True)))
    return _TRIMMER_SUFFIX.sub("", stem) or stem


def get_chunk_number(lane: Lane) -> str:
    """Return the `002` of `x_R1_002.fastq`, into which older software splits a lane, or ""."""
    return "".join(_CHUNK_NUMBER.findall(lane.r1.name)[-1:])


def remove_lane_number(stem: str, lane: Lane) -> str:
    """Remove a lane number from the `stem` of `lane`, unless it may be part of a sample's name.

    Illumina's `_L001` is always a lane. MGI's `_L01` is one unless the name of the first read has
    another lane number, and `_L1` only if it has that number.
    """

    def replace_number(match: re.Match[str]) -> str:
        number = match["padded"] or match["short"]
        if len(number) == 3:
            return ""
        in_read = _LANE_IN_READ_NAME.match(read_first_name(lane.r1))
        is_lane = number[-1] in in_read.groups() if in_read else match["padded"]
        return "" if is_lane else match[0]

    return _LANE_NUMBER.sub(replace_number, stem)


def _has_index_reads(file: Path) -> bool:
    lengths = list(map(len, read_first_sequences(file, INDEX_READ_SAMPLE_SIZE)))
    return len(set(lengths)) == 1 and 0 < lengths[0] <= MAX_INDEX_READ_LENGTH


def _pair_mates(read_names: dict[Path, str]) -> list[Lane]:
    """Pair files whose names differ in a mate marker and whose first reads have the same name.

    The read names distinguish mates from replicates that are named `x_1` and `x_2`.
    """
    unpaired = set(read_names)
    lanes = []

    def pair_by_markers(markers: tuple[str, str], same_directory: bool, same_read: bool) -> None:
        pattern = re.compile(rf"(?i)(.*(?:^|[._ -]|\d(?=r)))({'|'.join(markers)})([._ -].*)")
        # Trim Galore appends a second mate marker, so it is tried with and without its number.
        for validated_suffix in (r"\g<0>", "_val"):
            candidates: dict[object, list[tuple[int, Path]]] = defaultdict(list)
            for file in unpaired:
                if match := pattern.fullmatch(_VALIDATED_SUFFIX.sub(validated_suffix, file.name)):
                    prefix, marker, suffix = match.groups()
                    key = (same_directory and file.parent, same_read and read_names[file])
                    candidates[prefix, suffix, key].append((markers.index(marker.lower()), file))
            for group in map(sorted, candidates.values()):
                if [mate for mate, _ in group] == [0, 1]:
                    lanes.append(Lane(*(file for _, file in group)))
                    unpaired.difference_update(lanes[-1].files)

    for same_directory in (True, False):
        for markers in MATE_MARKERS:
            pair_by_markers(markers, same_directory, same_read=True)
    # R1 and R2 with different first reads are still mates, and a run will report the mismatch.
    pair_by_markers(MATE_MARKERS[0], same_directory=True, same_read=False)
    return sorted([*lanes, *map(Lane, unpaired)], key=lambda lane: lane.r1)


def _find_orphans(lanes: list[Lane]) -> list[Lane]:
    """Find the files for reads without a mate that trimmers and `fasterq-dump` write."""
    labelled = {lane for lane in lanes if _ORPHAN_FILE.search(lane.r1.name)}
    paired = {(lane.r1.parent, get_file_stem(lane)) for lane in set(lanes) - labelled if lane.r2}
    return [
        lane
        for lane in (lanes if paired else ())
        if lane in labelled or (not lane.r2 and (lane.r1.parent, get_file_stem(lane)) in paired)
    ]


def _find_trimmed_copies(lanes: list[Lane]) -> list[Lane]:
    """Find a trimmer's output beside its input, whose reads would otherwise count twice."""
    keys = {lane: (lane.r1.parent, get_file_stem(lane)) for lane in lanes}
    trimmed = [
        lane for lane in lanes if re.search(r"(?i)[._-](val_1|1P|paired|trimmed)\.f", lane.r1.name)
    ]
    raw_keys = {keys[lane] for lane in set(lanes).difference(trimmed)}
    return [lane for lane in trimmed if keys[lane] in raw_keys]
