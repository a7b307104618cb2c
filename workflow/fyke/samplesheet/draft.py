"""Drafts a sample sheet and a config from a directory of FASTQ files, for `fyke init`."""

import csv
import io
import os
import re
from collections import Counter, defaultdict
from dataclasses import dataclass
from pathlib import Path

from fyke.core.atomic import write_text
from fyke.core.errors import UsageError, make_input_error
from fyke.samplesheet.cells import PLACEHOLDER
from fyke.samplesheet.columns import COLUMNS, FASTQ_SUFFIX, LOCATION, PRIMERS, TAGS
from fyke.samplesheet.design import Lane
from fyke.samplesheet.fastq_preview import (
    DetectedPrimers,
    detect_primers,
    has_interleaved_mates,
    read_first_name,
)
from fyke.samplesheet.file_pairing import (
    get_chunk_number,
    get_file_stem,
    pair_files,
    remove_lane_number,
)
from fyke.samplesheet.libraries import make_unique_names

SHEET_NAME, CONFIG_NAME = "samples.tsv", "config.yaml"
CONFIG_TEXT = f"""\
# Relative paths start from this file's directory.
samples: {SHEET_NAME}
out: results

# Without a reference, a run gives sequences but no names.
# reference: reference.fasta
"""
BLANK_NAME = re.compile(r"(?<![a-z])(blank|ntc|neg|negative)(?![a-z])", re.IGNORECASE)
# Records examined for primers: in all libraries together, and in each file.
TOTAL_RECORD_COUNT, MIN_RECORD_COUNT, MAX_RECORD_COUNT = 200_000, 100, 2000
MAX_NAMES_LISTED = 5


@dataclass(frozen=True)
class DraftLibrary:
    name: str
    sample: str
    lanes: list[Lane]
    detected: list[DetectedPrimers]  # one for each marker


def draft_sample_sheet(directory: Path, output_directory: Path) -> list[str]:
    """Write a sheet and a config for the FASTQ files under `directory`, overwriting nothing.

    Returns the notes for the user: what was inferred, and what remains to be filled in.
    """
    sheet, config = output_directory / SHEET_NAME, output_directory / CONFIG_NAME
    if existing := next(filter(os.path.lexists, (sheet, config)), None):
        raise UsageError(f"{existing} exists. Move it, or draft elsewhere with --out.")
    lanes, excluded_files = pair_files(_find_fastq_files(directory.resolve()))
    if not lanes:
        remedy = "Give the directory whose files end in .fastq, .fq, .fastq.gz or .fq.gz"
        raise make_input_error(directory, "no FASTQ files were found", remedy)
    libraries = _make_libraries(lanes)
    try:
        write_text(sheet, _format_sheet(_make_rows(libraries, output_directory.resolve())))
        write_text(config, CONFIG_TEXT)
    except OSError as error:
        message = f"{output_directory}: {error.strerror}. Draft elsewhere with --out."
        raise UsageError(message) from None
    return _make_notes(libraries, excluded_files)


def _find_fastq_files(directory: Path) -> list[Path]:
    """Search recursively, following symbolic links and skipping hidden entries."""
    # A link to a parent directory would include unrelated projects, and then itself.
    files, visited = [], {directory, *directory.parents}
    for parent, children, names in os.walk(directory, followlinks=True):
        targets = {
            Path(parent, name).resolve(): name for name in sorted(children) if name[0] != "."
        }
        children[:] = [name for target, name in targets.items() if target not in visited]
        visited.update(targets)
        files += [Path(parent, n) for n in names if FASTQ_SUFFIX.search(n) and n[0] != "."]
    for file in files:
        if re.search("[\udc80-\udcff]", str(file)):  # the surrogate escapes of undecodable bytes
            cause = "the path is not UTF-8, so no sheet can name it"
            raise make_input_error(os.fsencode(file).decode(errors="replace"), cause, "Rename it")
    return sorted(files)


def _make_libraries(lanes: list[Lane]) -> list[DraftLibrary]:
    """Join files that differ in a lane or chunk number, and detect each library's primers.

    Lanes are joined across directories unless a file name repeats, which indicates several runs.
    """
    parts = {lane: (get_file_stem(lane), get_chunk_number(lane)) for lane in lanes}
    stems = {lane: remove_lane_number(stem, lane) for lane, (stem, _) in parts.items()}
    part_counts = Counter(parts.values())
    in_several_runs = {stems[lane] for lane in lanes if part_counts[parts[lane]] > 1}
    groups: dict[object, list[Lane]] = defaultdict(list)
    for lane, stem in stems.items():
        key = (stem, stem in in_several_runs and lane.r1.parent, not lane.r2)
        groups[lane if parts[lane] == (stem, "") else key].append(lane)
    names = make_unique_names({group[0]: stems[group[0]] for group in groups.values()}, set())
    record_count = min(max(TOTAL_RECORD_COUNT // len(groups), MIN_RECORD_COUNT), MAX_RECORD_COUNT)
    libraries = []
    for group in groups.values():
        first = group[0]
        # Illumina's software appends the sample's row number, such as `_S12`, to its name.
        is_illumina = re.search(r"_S\d+(_L00\d)?_(R1_\d{3}|1P)[._]", first.r1.name)
        sample = re.sub(r"_S\d+$", "", stems[first]) if is_illumina else stems[first]
        detected = detect_primers(first, record_count)
        libraries.append(DraftLibrary(names[first], sample, group, detected))
    return libraries


def _get_default_primers(libraries: list[DraftLibrary]) -> list[DetectedPrimers]:
    """Return the primers to assume where none were detected: those of all others, if they agree."""
    distinct = {frozenset(library.detected) for library in libraries if library.detected}
    return sorted(distinct.pop(), key=lambda each: each.preset.name) if len(distinct) == 1 else []


def _make_rows(libraries: list[DraftLibrary], output_directory: Path) -> list[dict[str, str]]:
    def format_path(file: Path) -> str:
        is_nearby = file.is_relative_to(output_directory.parent)
        return os.path.relpath(file, output_directory) if is_nearby else str(file)

    default_primers = _get_default_primers(libraries)
    markers = {each.preset.marker for library in libraries for each in library.detected}
    has_lanes = any(len(library.lanes) > 1 for library in libraries)
    rows = []
    for library in libraries:
        designs = [_make_primer_cells(each) for each in library.detected or default_primers]
        for design in designs or [dict.fromkeys(PRIMERS, PLACEHOLDER)]:
            for lane in library.lanes:
                paths = map(format_path, lane.files)
                row = dict(zip(("r1", "r2"), paths, strict=False), sample=library.sample)
                row["control"] = "negative" if BLANK_NAME.search(library.sample) else ""
                row["library"] = library.name if has_lanes else ""
                rows.append(row | design | ({} if len(markers) > 1 else {"marker": ""}))
    return rows


def _make_primer_cells(detected: DetectedPrimers) -> dict[str, str]:
    primers = detected.preset.primers
    cells = dict(zip(PRIMERS, (primers.forward, primers.reverse), strict=True))
    if any(detected.is_tagged):
        cells |= dict.fromkeys(("sample", *TAGS), PLACEHOLDER) | {"control": ""}
    return cells | {"marker": detected.preset.marker}


def _format_sheet(rows: list[dict[str, str]]) -> str:
    """Format the non-empty columns, and those that the user is expected to fill in."""
    used = {"control", *LOCATION}.union(key for row in rows for key, cell in row.items() if cell)
    text = io.StringIO()
    columns = [key for key in COLUMNS if key in used]
    writer = csv.DictWriter(
        text, columns, extrasaction="ignore", delimiter="\t", lineterminator="\n"
    )
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue()


def _make_notes(libraries: list[DraftLibrary], excluded_files: dict[str, list[Path]]) -> list[str]:
    presets = sorted({each.preset.name for library in libraries for each in library.detected})
    undetected = [library.name for library in libraries if not library.detected]
    tagged = [each.name for each in libraries if any(any(d.is_tagged) for d in each.detected)]
    samples = Counter(library.sample for library in libraries if library.name not in tagged)
    is_assumed = bool(_get_default_primers(libraries))
    lanes = (lane for library in libraries for lane in library.lanes if not lane.r2)
    lone_files = {lane.r1: has_interleaved_mates(lane.r1) for lane in lanes}
    names_by_template = {
        "Libraries: {}.": [library.name for library in libraries],
        "Primers recognised: {}.": presets,
        "Lanes were joined for {}.": [each.name for each in libraries if len(each.lanes) > 1],
        "Taken as single reads, having no mate: {}.": [
            file.name for file, is_interleaved in lone_files.items() if not is_interleaved
        ],
        "Taken as interleaved mates: {}.": [
            file.name for file, is_interleaved in lone_files.items() if is_interleaved
        ],
        **{
            f"Left out as {kind}: {{}}.": [file.name for file in files]
            for kind, files in excluded_files.items()
        },
        "Taken as replicates, their files being named alike: {}.": [
            sample for sample, library_count in samples.items() if library_count > 1
        ],
        "To do: {} start with the same read as another file of their sample. Remove the rows of "
        "copies, whose reads would count twice.": _find_duplicates(libraries),
        "Marked as negative controls, by their names: {}.": list(
            filter(BLANK_NAME.search, samples)
        ),
        "No primers were seen in {}, so they were given those of the other files.": (
            undetected if is_assumed else []
        ),
        f"To do: no known primers were seen in {{}}. Replace {PLACEHOLDER} by the primers, or by "
        "none if they are already trimmed. A file of several tagged PCRs needs a row for each, "
        "with forward_tag and reverse_tag.": [] if is_assumed else undetected,
        "To do: there are tags before the primers in {}. Copy each row once for each PCR, and "
        f"replace {PLACEHOLDER} by its sample and tags (none for an untagged primer). An OBITools "
        "tag file needs no draft: give it as --samples, with --reads R1 R2.": tagged,
    }
    return [
        *(text.format(_format_names(names)) for text, names in names_by_template.items() if names),
        f"To do: mark controls and add sites in {SHEET_NAME}, and a reference in {CONFIG_NAME}.",
    ]


def _find_duplicates(libraries: list[DraftLibrary]) -> list[str]:
    """Find copies, such as a file beside its gzipped version, or raw reads beside trimmed ones."""
    keys = {each.name: (each.sample, read_first_name(each.lanes[0].r1)) for each in libraries}
    key_counts = Counter(keys.values())
    return [name for name, key in keys.items() if key[1] and key_counts[key] > 1]


def _format_names(names: list[str]) -> str:
    omitted_count = len(names) - MAX_NAMES_LISTED
    listed = ", ".join(names[:MAX_NAMES_LISTED])
    return f"{listed} and {omitted_count} more" if omitted_count > 0 else listed
