"""The few lines that close a run."""

import csv
from collections import Counter
from pathlib import Path

from fyke.pipeline.paths import INSERTS, NOTES_FILE, get_fate_table, list_tracks
from fyke.pipeline.run_config import Marker, RunConfig
from fyke.reads.fates import FATES
from fyke.report.read_messages import (
    RAW_WINDOWS,
    describe_losses,
    describe_notes,
    format_loss_heading,
)
from fyke.results.read_loss import ReadLoss, find_read_losses

MIN_REPORTED_LOSS = 0.1  # the fraction of all reads from which a fate is listed
MAX_LINES = 3  # of notes, and of the causes of read loss
MAX_NAMED_LOSSES = 4  # on one line


def summarise_run(run: RunConfig) -> str:
    return "\n".join(
        line
        for marker in run.markers
        for line in _summarise_marker(marker, run.output_directory / marker.name)
    )


def _summarise_marker(marker: Marker, directory: Path) -> list[str]:
    track = list_tracks(marker.methods)[0]
    fate_rows = [
        (row["library"], row["pcr"], row["fate"], int(row["reads"]))
        for row in _read_rows(directory / get_fate_table(track))
    ]
    fates: Counter[str] = Counter()
    for *_, fate, reads in fate_rows:
        fates[fate] += reads
    total, kept = fates.total(), fates.pop("kept", 0)
    sample_count = len({pcr.sample for pcr in marker.pcrs})
    lines = [f"{marker.name}:"] if marker.name else []
    lines.append(
        f"{total:,} reads, {kept:,} kept ({kept / (total or 1):.0%}), "
        f"in {len(marker.pcrs):,} PCRs of {sample_count:,} samples."
    )
    lines += [
        f"  {reads / total:.0%} {fate}: {FATES[fate]}"
        for fate, reads in fates.most_common()
        if reads > MIN_REPORTED_LOSS * total
    ]
    notes = describe_notes(directory / "work" / track / NOTES_FILE)
    lines += _shorten_lines(notes, "The report's summary has further notes on the libraries.")
    pcrs = ((pcr.library, pcr.name, pcr.sample, pcr.control) for pcr in marker.pcrs)
    algorithm = marker.config.denoising.algorithm if track == INSERTS else RAW_WINDOWS
    for noun, losses in zip(("sample", "library"), find_read_losses(fate_rows, pcrs), strict=True):
        lines += summarise_losses(losses, noun, algorithm)
    for method in marker.methods:
        named = [row for row in _read_rows(directory / method / "detections.tsv") if row["lineage"]]
        ranks = Counter(rank for _, rank in {(row["lineage"], row["rank"]) for row in named})
        species_count = ranks.pop("species", 0)
        lines.append(f"{method}: {species_count:,} species and {ranks.total():,} other taxa.")
    if marker.trained_methods:
        lines += _summarise_reference(directory, named, bool(marker.config.taxonomy))
    return [*lines, f"Report: {directory / 'report.html'}"]


def summarise_losses(losses: list[ReadLoss], noun: str, algorithm: str) -> list[str]:
    """Return a heading and a line for each of the first main fates, or nothing without `losses`."""
    if not losses:
        return []
    texts = list(describe_losses(losses, algorithm, MAX_NAMED_LOSSES))
    texts = _shorten_lines(texts, "The report's summary gives the other causes.")
    return [f"{format_loss_heading(losses, noun)}:", *(f"  {text}" for text in texts)]


def _shorten_lines(lines: list[str], last_line: str) -> list[str]:
    """Replace the lines beyond `MAX_LINES` with `last_line`."""
    return lines if len(lines) <= MAX_LINES else [*lines[:MAX_LINES], last_line]


def _summarise_reference(
    directory: Path, detections: list[dict[str, str]], has_taxonomy: bool
) -> list[str]:
    lines = []
    path = directory / "rejected_references.tsv"
    if rejected := _read_rows(path):
        lost_count = len({row["name"] for row in rejected if row["species_lost"] == "true"})
        lines.append(
            f"{len(rejected):,} reference records could not be used, "
            f"which loses {lost_count:,} species: see {path}."
        )
    has_higher_ranks = any(row["family"] or row["order"] for row in detections)
    if detections and not has_taxonomy and not has_higher_ranks:
        lines.append("The reference names no families. With --taxonomy, less would be unknown.")
    return lines


def _read_rows(path: Path) -> list[dict[str, str]]:
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file, delimiter="\t"))
