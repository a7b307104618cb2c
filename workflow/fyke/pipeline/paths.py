"""The layout of the output directory.

A run of one marker has its results at the top of the output directory; with several, each marker
has a subdirectory. A track is what the `reads` rule counts: merged `inserts`, or the unmerged
`windows` of a raw-read method.
"""

from collections.abc import Iterable
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

from fyke.classifiers.registry import METHODS
from fyke.results.run_files import MethodFiles, RunFiles
from fyke.samplesheet.design import Primers

INSERTS, WINDOWS = "inserts", "windows"
[RAW_READ_METHOD] = (name for name, method in METHODS.items() if method.raw_reads)

FORMAT_FILE = "work/fyke-format"
BATCHES_FILE = "work/sample_sheet/batches.json"
RUN_RECORD = "work/run.json"
PROGRESS_DIRECTORY = "work/progress"
UNFINISHED_NOTICE = "UNFINISHED.txt"
FINISHED_FLAG = "work/finished"

SEQUENCE_RESULTS = ("reads.tsv", "variants.tsv", "variants.fasta")
CURATION_RESULTS = ("removed.tsv", "pcrs.tsv")
METHOD_RESULTS = ("assignments.tsv", "detections.tsv", "taxa.tsv", *CURATION_RESULTS)
EXPORT_RESULTS = ("results.xlsx", "exports", "motus.tsv", "asvs.tsv", "asvs.fasta")
SUMMARY_RESULTS = ("report.html", "figures", "comparison", *EXPORT_RESULTS)
RESERVED_NAMES = (
    *("work", "logs", UNFINISHED_NOTICE, "provenance.json", "rejected_references.tsv"),
    *SUMMARY_RESULTS,
    *SEQUENCE_RESULTS,
    *CURATION_RESULTS,
    *METHODS,
)

TRACK_TABLES = ("pcrs", "libraries", "fates", "variants", "occurrences")
NOTES_FILE = "notes.json"  # beside a track's tables
CURATED_TABLES = ("kept", "removed")
IMPORTED_TABLES = ("assignments", "detections", "kept", "variants")


def get_track(method: str) -> str:
    return WINDOWS if METHODS[method].raw_reads else INSERTS


def list_tracks(methods: Iterable[str]) -> list[str]:
    """Return the tracks that `methods` need, the main one first. No method means inserts."""
    return sorted(set(map(get_track, methods)) or {INSERTS})


def get_fate_table(track: str) -> str:
    """Return the path of a track's `reads.tsv`, relative to its marker's directory."""
    return "reads.tsv" if track == INSERTS else f"{RAW_READ_METHOD}/reads.tsv"


def get_tables(directory: Path, names: Iterable[str]) -> dict[str, Any]:
    return {name: directory / f"{name}.parquet" for name in names}


def get_imported_files(directory: Path) -> MethodFiles:
    """Return the tables of the imported OBITools result that `directory` is named after."""
    return MethodFiles(directory.name, **get_tables(directory, IMPORTED_TABLES), raw_reads=False)


def list_generated_files(*groups: RunFiles | MethodFiles) -> list[str]:
    """Return the paths in `groups` that jobs write, as opposed to the user's files."""
    values = [
        getattr(group, field.name)
        for group in groups
        for field in fields(group)
        if field.name not in ("checklist", "expected")
    ]
    return list(dict.fromkeys(str(value) for value in values if isinstance(value, Path)))


@dataclass(frozen=True)
class MarkerLayout:
    """What a run produces for one marker, from which the paths of its files follow."""

    name: str  # empty in a run of one marker
    methods: tuple[str, ...]
    has_prepared_reference: bool
    checklist: Path | None
    expected: Path | None
    primers: tuple[Primers, ...]
    paired: bool
    imports: tuple[str, ...]

    def has_calls(self, method: str) -> bool:
        """Return whether `method` assigns sequences in each sample, and so has `calls.tsv`."""
        return bool(self.checklist) or METHODS[method].reads_samples

    def list_results(self) -> list[Path]:
        """Return the files that users get, relative to the output directory."""
        names = [*SUMMARY_RESULTS, *map(get_fate_table, list_tracks(self.methods))]
        if INSERTS in list_tracks(self.methods):
            names += SEQUENCE_RESULTS
        if not self.methods:
            names += CURATION_RESULTS
        if self.has_prepared_reference:
            names.append("rejected_references.tsv")
        for method in self.methods:
            method_names = ["model", *METHOD_RESULTS]
            if self.has_calls(method):
                method_names.append("calls.tsv")
            if METHODS[method].prototypes:
                method_names.append("prototypes.fasta")
            names += [f"{method}/{name}" for name in method_names]
        return [Path(self.name, name) for name in dict.fromkeys(names)]

    def list_obsolete_results(self) -> list[Path]:
        """Return the tables that a run with other settings may have left among the results."""
        names = [*SEQUENCE_RESULTS, *CURATION_RESULTS, "rejected_references.tsv"]
        names += [f"{method}/calls.tsv" for method in self.methods]
        possible = {Path(self.name, name) for name in names}
        return sorted(possible.difference(self.list_results()))

    def get_run_files(self, output_directory: Path) -> RunFiles:
        directory = output_directory / self.name
        names = *TRACK_TABLES, "error_rates", *(() if self.methods else CURATED_TABLES)
        files = get_tables(directory / "work" / list_tracks(self.methods)[0], names)
        files["notes"] = files["pcrs"].with_name(NOTES_FILE)
        if self.has_prepared_reference:
            files["rejected"] = directory / "rejected_references.tsv"
            files["reference"] = directory / "work/reference.json"
        return RunFiles(
            **files,
            provenance=output_directory / RUN_RECORD,
            checklist=self.checklist,
            expected=self.expected,
            primers=self.primers,
            paired=self.paired,
            marker=self.name,
        )

    def get_method_files(self, output_directory: Path, method: str) -> MethodFiles:
        directory = output_directory / self.name
        names = ["assignments", "detections", *CURATED_TABLES]
        if self.has_calls(method):
            names.append("calls")
        files = get_tables(directory / "work" / method, names)
        files |= get_tables(directory / "work" / get_track(method), ["variants", "fates"])
        if METHODS[method].prototypes:
            files["reasons"] = directory / "work" / method / "reasons.json"
        model = directory / method / "model"
        return MethodFiles(method, **files, model=model, raw_reads=METHODS[method].raw_reads)

    def list_method_files(self, output_directory: Path) -> list[MethodFiles]:
        """Return the files of each method, followed by those of each imported result."""
        return [
            *(self.get_method_files(output_directory, method) for method in self.methods),
            *(get_imported_files(output_directory / "work/imports" / n) for n in self.imports),
        ]
