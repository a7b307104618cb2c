"""How a run is split into jobs: the values that the rules look up by their wildcards.

The wildcard `marker` is empty in a run of one marker, and otherwise the marker's directory with a
trailing slash.
"""

import math
import os
import re
from collections import ChainMap, defaultdict
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cached_property
from importlib import metadata
from pathlib import Path
from typing import Any, NamedTuple

from fyke import __version__
from fyke.classifiers.registry import METHODS
from fyke.classifiers.settings import MethodSettings
from fyke.core.errors import UsageError
from fyke.core.files import estimate_uncompressed_mb
from fyke.pipeline import paths
from fyke.pipeline.batches import (
    assign_batches,
    compute_size_mb,
    read_previous_batches,
)
from fyke.pipeline.output_directory import get_state_file
from fyke.pipeline.resources import MIN_PARALLEL_MB, choose_thread_count, get_input_mb
from fyke.pipeline.rule_helpers import (
    WILDCARD_SYNTAX,
    UserFiles,
    compute_digest,
    compute_plan_digest,
    format_json,
)
from fyke.pipeline.run_config import Marker, RunConfig, is_model_in_place
from fyke.reads.settings import DenoiseSettings, ReadSettings
from fyke.samplesheet.batches import index_denoising_batches
from fyke.samplesheet.design import Library

FASTQ_MB_PER_SHARD = 2000
READS_PER_DISTINCT_SEQUENCE = 20  # a rough figure, which only chooses a thread count


class ReadingPass(NamedTuple):
    """What one `reads` job processes on each track."""

    libraries: list[Library]
    settings: ReadSettings


class Plan:
    def __init__(self, run: RunConfig) -> None:
        self.run, self.config = run, run.config
        self.markers = {marker.name and f"{marker.name}/": marker for marker in run.markers}
        self.layouts = {key: run.get_layout(marker) for key, marker in self.markers.items()}
        self.directory = run.output_directory
        relative_path = os.path.relpath(self.directory)
        if not relative_path.startswith(("..", "-")):  # commands would take "-" for an option
            self.directory = Path(relative_path)
        if WILDCARD_SYNTAX.search(str(self.directory)):
            raise UsageError(
                f"Snakemake would read part of the path {self.directory} as a wildcard. Give that "
                "path to its option --directory too, or use `fyke run`."
            )
        self.state_file = get_state_file(run.output_directory, Path.cwd())
        batch_mb = self.config.sharding.batch_mb
        previous = read_previous_batches(self.directory / paths.BATCHES_FILE, batch_mb)
        markers_by_library: dict[str, tuple[str, ...]] = defaultdict(tuple)
        for marker in run.markers:
            for library in run.list_libraries(marker):
                markers_by_library[library.name] += (marker.name,)
        self.batches = assign_batches(run.sheet.libraries, batch_mb, previous, markers_by_library)
        self._passes_by_marker = {key: self._plan_passes(m) for key, m in self.markers.items()}
        self.passes = dict(ChainMap(*self._passes_by_marker.values()))
        self.fastq_mb = compute_size_mb(run.sheet.libraries)
        shards = self.config.sharding.shards
        automatic_count = max(1, math.ceil(self.fastq_mb / FASTQ_MB_PER_SHARD))
        self.shard_count = automatic_count if shards == "auto" else shards

    def _plan_passes(self, marker: Marker) -> dict[str, ReadingPass]:
        """Return the passes over the batches of `marker`, by their wildcard `batch`.

        The name of a pass follows from its batch and its settings alone. Markers with equal
        settings thus share it, and a change to one marker's settings leaves the others' in place.
        """
        settings, names = marker.config.reading, {pcr.library for pcr in marker.pcrs}
        is_shared = format_json(settings) == format_json(self.config.reading)
        suffix = "" if is_shared else f"-{compute_digest(settings)}"
        return {
            batch + suffix: ReadingPass(libraries, settings)
            for batch, libraries in self.batches.items()
            if any(library.name in names for library in libraries)
        }

    def compute_digest(self) -> str:
        """Return a digest of all that the rules' params depend on."""
        fastq_files = [file for library in self.run.sheet.libraries for file in library.files]
        settings = self.config.model_dump(exclude={"cluster"})
        return compute_plan_digest([settings, self.run.sheet], self.checksummed_files + fastq_files)

    # Paths

    def resolve_path(self, pattern: str | Path) -> str:
        """Return a path in the output directory as seen from Snakemake's working directory."""
        return str(self.directory / pattern)

    def list_results(self) -> list[str]:
        return [self.resolve_path(p) for each in self.layouts.values() for p in each.list_results()]

    def list_obsolete_results(self, output_directory: Path) -> list[str]:
        layouts = self.layouts.values()
        return [str(output_directory / p) for each in layouts for p in each.list_obsolete_results()]

    def list_batches(self, marker: str) -> list[str]:
        """Return the wildcard `batch` of each `reads` job whose output `marker` takes."""
        return list(self._passes_by_marker[marker])

    def list_read_statistics(self) -> list[str]:
        """Return the statistics of each batch on its markers' main track."""
        files = {
            f"work/{paths.list_tracks(marker.methods)[0]}/reads/{batch}.json"
            for key, marker in self.markers.items()
            for batch in self.list_batches(key)
        }
        return list(map(self.resolve_path, sorted(files)))

    def list_denoising_reference(self, wildcards: Any) -> list[str]:
        """Return the prepared reference if the job `denoise` reads it, and otherwise nothing."""
        is_used = self.markers[wildcards.marker].denoises_with_reference
        path = self.resolve_path(f"{wildcards.marker}work/reference.json")
        return [path] if is_used and wildcards.track == paths.INSERTS else []

    def list_report_inputs(self, wildcards: Any) -> list[str]:
        layout = self.layouts[wildcards.marker]
        run_files = layout.get_run_files(self.directory)
        return paths.list_generated_files(run_files, *layout.list_method_files(self.directory))

    def list_explain_inputs(self, wildcards: Any) -> list[str]:
        layout = self.layouts[wildcards.marker]
        files = replace(layout.get_method_files(self.directory, wildcards.method), reasons=None)
        return [str(layout.get_run_files(self.directory).pcrs), *paths.list_generated_files(files)]

    def list_job_records(self, is_final: bool) -> list[str]:
        """Return the records of all jobs or, unless `is_final`, of those up to classification."""
        jobs: list[str] = []
        for key, marker in self.markers.items():
            jobs += [
                f"work/jobs/reads.{track}.{batch}"
                for track in paths.list_tracks(marker.methods)
                for batch in self.list_batches(key)
            ]
            names = self._list_early_jobs(marker)
            if is_final:
                names += self._list_late_jobs(marker)
            jobs += [f"{key}work/jobs/{name}" for name in names]
        return [self.resolve_path(f"{job}.json") for job in dict.fromkeys(jobs)]

    def _list_early_jobs(self, marker: Marker) -> list[str]:
        shards = range(self.shard_count)
        names = ["prepare"] if marker.has_prepared_reference else []
        for track in paths.list_tracks(marker.methods):
            names += [f"denoise.{track}.{shard}" for shard in shards]
        for method in marker.trained_methods:
            parts = marker.config.get_method_settings(method).get_training_parts()
            names += [f"train.{method}", *(f"train_{part}.{method}" for part in parts)]
        return names + [f"classify.{name}.{shard}" for name in marker.methods for shard in shards]

    def _list_late_jobs(self, marker: Marker) -> list[str]:
        return [
            *(f"{track}_tables" for track in paths.list_tracks(marker.methods)),
            *(f"{rule}.{name}" for name in marker.methods for rule in ("assign", "curate")),
            *([] if marker.methods else ["curate_unnamed"]),
            *(f"explain.{name}" for name in marker.methods if METHODS[name].prototypes),
            *(f"import_obitools.{name}" for name in self.config.comparison.obitools),
            "report",
            "exports",
        ]

    # Which of the alternative rules makes a method's model and predictions

    def match_model_rule(self, rule: str) -> str:
        """Return the constraint on the wildcard `marker` under which `rule` writes a model."""
        return self._match_pairs(lambda marker, name: self._get_model_rule(marker, name) == rule)

    def match_classify_rule(self, is_network: bool) -> str:
        """Return the constraint on the wildcard `marker` for `classify` or `classify_network`."""
        return self._match_pairs(
            lambda marker, name: self.run.predicts_with_network(marker, name) == is_network
        )

    def _match_pairs(self, is_selected: Callable[[Marker, str], bool]) -> str:
        """Match a marker only where the path goes on with one of its selected methods."""
        patterns = [
            rf"{re.escape(key)}(?=(?:work/(?:jobs/\w+\.)?)?{re.escape(method)}[/.])"
            for key, marker in self.markers.items()
            for method in marker.methods
            if is_selected(marker, method)
        ]
        return "|".join(["(?!)", *patterns])

    def _get_model_rule(self, marker: Marker, method: str) -> str | None:
        if method in marker.config.models:
            # Snakemake deletes a rule's output before it runs, so a model in place is no output.
            return None if is_model_in_place(self.directory, marker, method) else "adopt_model"
        if marker.config.get_method_settings(method).get_training_parts():
            return "train_cooccurrence"
        return "train_network" if METHODS[method].network else "train"

    def uses_gpu(self, wildcards: Any) -> bool:
        return self._get_model_settings(wildcards).get("device") != "cpu"

    # The user's files that each rule reads

    def get_fastq_files(self, wildcards: Any) -> UserFiles:
        libraries = self.passes[wildcards.batch].libraries
        return {"fastq": [file for library in libraries for file in library.files]}

    def get_reference_files(self, wildcards: Any) -> UserFiles:
        config = self.markers[wildcards.marker].config
        return {"reference": config.reference_files, "taxonomy": config.taxonomy}

    def list_reference_paths(self, wildcards: Any) -> list[str]:
        return list(map(str, self.markers[wildcards.marker].config.reference_files))

    def get_auxiliary_files(self, wildcards: Any) -> UserFiles:
        files = self._select_files(wildcards, ["tree", "communities", "taxonomy"])
        return files if METHODS[wildcards.method].uses_auxiliary_inputs else dict.fromkeys(files)

    def get_species_files(self, wildcards: Any) -> UserFiles:
        """Return the auxiliary files that list species: the communities only without a tree."""
        files = self.get_auxiliary_files(wildcards)
        return {**files, "communities": None} if files["tree"] else files

    def get_given_model(self, wildcards: Any) -> UserFiles:
        return {"model": self.markers[wildcards.marker].config.models.get(wildcards.method)}

    def get_checklist(self, wildcards: Any) -> UserFiles:
        return self._select_files(wildcards, ["checklist"])

    def get_report_files(self, wildcards: Any) -> UserFiles:
        return {**self.get_checklist(wildcards), "expected": self.config.curation.expected}

    def get_obitools_result(self, wildcards: Any) -> UserFiles:
        return {"source": self.config.comparison.obitools[wildcards.name]}

    @cached_property
    def checksummed_files(self) -> list[Path]:
        """Every input but the FASTQ files, whose checksums the `reads` rule computes."""
        config, markers = self.config, self.markers.values()
        files = [config.samples, config.curation.expected, *config.comparison.obitools.values()]
        return [*filter(None, files), *(path for marker in markers for path in marker.given_paths)]

    def _select_files(self, wildcards: Any, roles: Iterable[str]) -> UserFiles:
        return {role: getattr(self.markers[wildcards.marker].config, role) for role in roles}

    # The settings and the parts of the sample sheet that each rule reads, as JSON

    def format_sheet_part(self, wildcards: Any) -> str:
        """Return the `pcrs` of a marker, their names and batches (`pcr_batches`), or `tags`."""
        pcrs = self.markers[wildcards.marker].pcrs
        if wildcards.part == "pcrs":
            return format_json(pcrs)
        names = dict.fromkeys((pcr.library, pcr.name) for pcr in pcrs)
        if wildcards.part == "pcr_batches":
            batches = zip(pcrs, index_denoising_batches(pcrs), strict=True)
            return format_json(list(dict.fromkeys((p.library, p.name, i) for p, i in batches)))
        tags = {
            (library.name, pair.pcr, pair.forward_tag, pair.reverse_tag)
            for library in self.run.sheet.libraries
            for pair in library.tag_pairs
            if (library.name, pair.pcr) in names
        }
        return format_json(sorted(tags))

    def get_denoise_settings(self, wildcards: Any) -> str:
        config = self.markers[wildcards.marker].config
        if wildcards.track == paths.INSERTS:
            return format_json(config.denoising)
        settings = config.get_method_settings(paths.RAW_READ_METHOD)
        return format_json(DenoiseSettings(ratio=0, **settings.model_dump(include={"min_count"})))

    def get_per_pcr(self, wildcards: Any) -> str:
        return format_json(self.markers[wildcards.marker].config.denoising.per_pcr)

    def get_artefact_filtering(self, wildcards: Any) -> str:
        """Return whether curation looks for errors and chimeras, which the error model removes."""
        is_raw = wildcards.get("method") == paths.RAW_READ_METHOD
        algorithm = self.markers[wildcards.marker].config.denoising.algorithm
        return format_json(is_raw or algorithm == "obiclean")

    def get_training_settings(self, wildcards: Any) -> str:
        settings = self._get_model_settings(wildcards)
        settings.pop("novelty", None)  # only prediction reads it
        return format_json(settings)

    def get_part_settings(self, wildcards: Any, part: str) -> str:
        parts = self._get_settings(wildcards).get_training_parts()
        return format_json(parts[part])

    def get_prediction_settings(self, wildcards: Any) -> str:
        return format_json(self._get_model_settings(wildcards))

    def get_decision_settings(self, wildcards: Any) -> str:
        settings = self._get_settings(wildcards)
        return format_json(settings.model_dump(exclude=set(settings.get_model_settings())))

    def get_method_settings(self, wildcards: Any) -> str:
        return format_json(self._get_settings(wildcards))

    def get_curation_settings(self, wildcards: Any) -> str:
        return format_json(self.config.curation.model_dump(exclude={"coding", "expected"}))

    def get_run_description(self, wildcards: Any) -> str:
        return format_json(
            {
                "fyke": __version__,
                "versions": {"snakemake": metadata.version("snakemake")},
                "settings": self.config.model_dump(exclude={"cluster", "sharding"}),
            }
        )

    def _get_settings(self, wildcards: Any) -> MethodSettings:
        return self.markers[wildcards.marker].config.get_method_settings(wildcards.method)

    def _get_model_settings(self, wildcards: Any) -> dict[str, Any]:
        return self._get_settings(wildcards).get_model_settings()

    # Sizes, from which threads, memory and time follow

    def get_batch_mb(self, wildcards: Any, input: Any = None) -> float:
        return compute_size_mb(self.passes[wildcards.batch].libraries)

    def get_shard_mb(self, wildcards: Any, input: Any) -> float:
        return get_input_mb(wildcards, input) / self.shard_count

    def get_reference_mb(self, wildcards: Any, input: Any = None) -> float:
        return estimate_uncompressed_mb(self.markers[wildcards.marker].given_paths)

    def get_training_threads(self, wildcards: Any) -> int:
        """Calibration searches the reference with thousands of its own records."""
        return choose_thread_count(self.get_reference_mb(wildcards) * MIN_PARALLEL_MB)

    def get_classify_threads(self, wildcards: Any) -> int:
        """The work is the product of the reference's size and that of the distinct sequences."""
        distinct_mb = self.fastq_mb / self.shard_count / READS_PER_DISTINCT_SEQUENCE
        return choose_thread_count(self.get_reference_mb(wildcards) * distinct_mb)
