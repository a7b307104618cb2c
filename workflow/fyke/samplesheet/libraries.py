"""Groups the rows of a sheet into lanes and libraries, checks their tags, and names them."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from itertools import combinations_with_replacement, count, product
from pathlib import Path

from fyke.samplesheet.columns import FASTQ_SUFFIX
from fyke.samplesheet.design import Lane
from fyke.samplesheet.primer_groups import merge_primer_mixes
from fyke.samplesheet.rows import Row, SheetValidator, Tags

RowsByLane = dict[Lane, list[Row]]


def group_libraries(rows: list[Row], validator: SheetValidator) -> dict[str, RowsByLane]:
    """Return the lanes of each library, sorted by name. Rows without a PCR name are given one."""
    declared: dict[str, RowsByLane] = defaultdict(dict)
    for lane, unmerged_rows in _group_lanes(rows, validator).items():
        lane_rows = merge_primer_mixes(unmerged_rows)
        _check_lane(lane_rows, validator)
        declared[lane_rows[0].library][lane] = lane_rows

    # Libraries that need a generated name, by their first lane.
    unnamed = {lane: {lane: lane_rows} for lane, lane_rows in declared.pop("", {}).items()}
    preferred_names = {lane: get_lane_stem(lane) for lane in unnamed}
    libraries: dict[str, RowsByLane] = {}
    for name, lanes in declared.items():
        groups = _join_lanes(lanes, validator)
        if len(groups) == 1:
            libraries[name] = groups[0]
            continue
        for group in groups:
            first = next(iter(group))
            unnamed[first], preferred_names[first] = group, f"{name}_{get_lane_stem(first)}"
    for lane, name in make_unique_names(preferred_names, set(libraries)).items():
        libraries[name] = unnamed[lane]
    return dict(sorted(libraries.items()))


def get_lane_stem(lane: Lane) -> str:
    """Return the file name without its suffix and mate marker: `wolf` for `wolf_F.fastq.gz`."""
    stems = [FASTQ_SUFFIX.sub("", file.name) for file in lane.files]
    stem = re.sub(r"[._-]R1(_001)?$", "", stems[0])
    tokens, mate_tokens = (re.findall(r"[._ -]?[^._ -]*", stems[index]) for index in (0, -1))
    if stem == stems[0] and len(tokens) == len(mate_tokens):
        shared = [token for token, other in zip(tokens, mate_tokens, strict=True) if token == other]
        if len(shared) == len(tokens) - 1:
            stem = "".join(shared).lstrip("._ -")
    if not stem or stem.upper() == "R1":  # each sample has its own directory
        return lane.r1.parent.name or lane.r1.name
    return stem


def make_unique_names(preferred_names: dict[Lane, str], reserved: set[str]) -> dict[Lane, str]:
    """Make names unique, ignoring letter case, by prefixing parent directories where necessary.

    Within one directory, a name falls back to the whole file name and then to a numeric suffix.
    """
    names: dict[Lane, str] = {}
    used = {name.casefold() for name in reserved}
    pending = dict(preferred_names)
    for depth in count(1):
        name_counts = Counter(name.casefold() for name in pending.values())
        for lane, name in list(pending.items()):
            if name_counts[name.casefold()] == 1 and name.casefold() not in used:
                names[lane] = pending.pop(lane)
                used.add(name.casefold())
        if not pending:
            break
        keys = {lane: (lane.r1.parent, preferred_names[lane].casefold()) for lane in pending}
        key_counts = Counter(keys.values())
        for number, lane in enumerate(sorted(pending, key=lambda lane: lane.r1), 1):
            directories = lane.r1.parent.parts[1:]
            if depth <= len(directories) and key_counts[keys[lane]] == 1:
                pending[lane] = "_".join([*directories[-depth:], preferred_names[lane]])
            elif depth == 1:
                pending[lane] = lane.r1.name
            else:
                pending[lane] += f"_{number}"
    return names


def _group_lanes(rows: list[Row], validator: SheetValidator) -> RowsByLane:
    """Group rows by their files, in path order. A symbolic link and its target are one file."""
    as_written: RowsByLane = defaultdict(list)
    for row in rows:
        if row.lane:
            as_written[row.lane].append(row)
    lanes: RowsByLane = {}
    lane_by_file: dict[Path, tuple[list[Path], Lane]] = {}  # with the lane's resolved files
    for lane in sorted(as_written, key=lambda lane: [str(file) for file in lane.files]):
        files = [file.resolve() if file.is_symlink() else file for file in lane.files]
        indices = [row.index for row in as_written[lane]]
        other_files, other = next(filter(None, map(lane_by_file.get, files)), (files, lane))
        if len(set(files)) < len(files):
            remedy = "Give the second mate's file, or leave r2 empty for single reads"
            validator.add_error(indices, "r2", f"{lane.r1.name} is given as both mates", remedy)
        elif other_files != files:
            pair, other_pair = (" + ".join(f.name for f in each.files) for each in (lane, other))
            location = validator.format_location(as_written[other][0])
            cause = f"this row reads {pair}, but {location} reads {other_pair}"
            remedy = "Give each file the same mate, in the same column"
            validator.add_error(indices, "r2", cause, remedy)
        else:
            lane_by_file.update(dict.fromkeys(files, (files, other)))
            lanes.setdefault(other, []).extend(as_written[lane])
    return lanes


def _check_lane(rows: list[Row], validator: SheetValidator) -> None:
    first = rows[0]
    if indices := [row.index for row in rows if row.library != first.library]:
        location = validator.format_location(first)
        cause = f"{location} has the same files but the library '{first.library}'"
        remedy = "Give rows that share files one library name"
        validator.add_error(indices, "library", cause, remedy)
    if len(rows) > 1:
        _check_tag_collisions(rows, validator)
    _name_pcrs(rows)
    row_by_pcr: dict[str, Row] = {}
    for row in rows:
        other = row_by_pcr.setdefault(row.pcr, row)
        if other is row or not (row.pcr and row.tags and other.tags):
            continue
        if (row.primers, row.tags) != (other.primers, other.tags):  # otherwise it is a collision
            location = validator.format_location(other)
            cause = f"the PCR '{row.pcr}' is also in {location}, in the same library"
            remedy = "Give each PCR of a library its own name"
            validator.add_error([row.index], "pcr", cause, remedy)


def _name_pcrs(rows: list[Row]) -> None:
    """Name a lane's unnamed PCRs by sample, with suffixes that distinguish its replicates."""
    suffix_getters: list[Callable[[Row], str]] = [
        lambda row: row.marker,
        lambda row: "-".join(row.tags or ()),
        lambda row: f"{row.primers.forward[0]}-{row.primers.reverse[0]}" if row.primers else "",
    ]
    by_sample: dict[str, list[Row]] = defaultdict(list)
    for row in rows:
        by_sample[row.sample].append(row)
    for sample, replicates in by_sample.items():
        names = [sample] * len(replicates)
        for get_suffix in suffix_getters:
            if len(set(names)) < len(names) and len(set(map(get_suffix, replicates))) > 1:
                names = list(map("{}_{}".format, names, map(get_suffix, replicates), strict=True))
        for row, name in zip(replicates, names, strict=True):
            row.pcr = row.pcr or name


def _join_lanes(lanes: RowsByLane, validator: SheetValidator) -> list[RowsByLane]:
    """Group the lanes of one declared library by the PCRs that they hold.

    Lanes with no PCR in common stay separate, as per-sample files are often listed under their run.
    """
    groups: dict[frozenset[object], RowsByLane] = defaultdict(dict)
    for lane, rows in lanes.items():
        design = frozenset(
            (row.pcr, row.sample, row.marker, row.primers, row.tags, not lane.r2) for row in rows
        )
        groups[design][lane] = rows
    row_by_pcr: dict[str, Row] = {}
    for group in groups.values():
        rows = next(iter(group.values()))
        if shared := next((row for row in rows if row.pcr in row_by_pcr), None):
            cause = (
                f"this lane and that of {validator.format_location(row_by_pcr[shared.pcr])} share "
                f"the PCR '{shared.pcr}', but differ in their rows or in having r2"
            )
            remedy = "List the same PCRs for each lane of a library, or name two libraries"
            validator.add_error([shared.index], "library", cause, remedy)
        row_by_pcr.update({row.pcr: row for row in rows})
    return list(groups.values())


def _check_tag_collisions(rows: list[Row], validator: SheetValidator) -> None:
    """Report each row of one lane that matches the same reads as an earlier row."""
    by_primers: dict[tuple[str, ...], list[tuple[Tags, Row]]] = defaultdict(list)
    for row in rows:
        if row.primers and row.tags:
            # Reads come in both orientations, so swapping the primers gives the same design.
            for primers in product(row.primers.forward, row.primers.reverse):
                tags = row.tags if primers[0] <= primers[1] else row.tags[::-1]
                by_primers[tuple(sorted(primers))].append((tags, row))
    if (trimmed := by_primers.get(("", ""))) and len(by_primers) > 1:
        cause = "a row without primers takes every read of its file, but other rows share it"
        validator.add_error([trimmed[0][1].index], "forward_primer", cause, "Give its primers")
    reported: set[int] = set()
    for tagged_rows in by_primers.values():
        for pair in _find_collisions(tagged_rows):
            earlier, later = sorted(pair, key=lambda row: row.index)
            if later.index not in reported:
                reported.add(later.index)
                location = validator.format_location(earlier)
                validator.add_error([later.index], *_describe_collision(later, earlier, location))


def _find_collisions(tagged_rows: list[tuple[Tags, Row]]) -> Iterator[tuple[Row, Row]]:
    """Tags are matched outwards from the primer, so two collide if one is a suffix of the other."""

    def get_suffixes(tags: Tags, lengths: list[int]) -> Tags:
        return tags[0][len(tags[0]) - lengths[0] :], tags[1][len(tags[1]) - lengths[1] :]

    by_lengths: dict[tuple[int, int], list[tuple[Tags, Row]]] = defaultdict(list)
    for tags, row in tagged_rows:
        by_lengths[len(tags[0]), len(tags[1])].append((tags, row))
    for first, second in combinations_with_replacement(by_lengths, 2):
        lengths = list(map(min, first, second, strict=True))
        first_rows = {get_suffixes(tags, lengths): row for tags, row in reversed(by_lengths[first])}
        for tags, row in by_lengths[second]:
            if (other := first_rows.get(get_suffixes(tags, lengths), row)) is not row:
                yield other, row


def _describe_collision(row: Row, other: Row, location: str) -> tuple[str, str, str]:
    """Return the column, the cause and the remedy. `location` is that of `other`."""
    tags, other_tags = (":".join(tag or "none" for tag in each.tags or ()) for each in (row, other))
    if (row.sample, row.pcr, tags) == (other.sample, other.pcr, other_tags):
        return "sample", f"this repeats {location}", "Remove one of them"
    if tags == other_tags == "none:none":
        cause = f"this row and {location} share their reads, and no tags distinguish them"
        return "r1", cause, "Give their tags, or each its own file"
    if tags == other_tags:
        cause = f"the tags {tags} are also those of {location}, in the same file"
        return "forward_tag", cause, "Give each PCR of a library its own tags"
    cause = f"a read could match both the tags {tags} and those of {location}, {other_tags}"
    if "none" in tags + other_tags:
        return "forward_tag", cause, "Give the missing tag, since an empty tag matches any read"
    return "forward_tag", cause, "Lengthen the shorter tag by the bases that precede it"
