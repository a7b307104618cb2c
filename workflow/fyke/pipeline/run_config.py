"""A config and its sample sheet, validated against each other and resolved for each marker."""

import os
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from fyke.classifiers.manifest import check_model, read_manifest
from fyke.classifiers.registry import METHODS
from fyke.core.errors import DataError, UsageError, make_input_error, raise_together
from fyke.core.extras import require_extra
from fyke.pipeline.config import OBITOOLS_PRESET, Config, MarkerConfig
from fyke.pipeline.output_directory import check_output_directory
from fyke.pipeline.paths import INSERTS, RESERVED_NAMES, MarkerLayout, list_tracks
from fyke.reads.settings import ReadSettings
from fyke.samplesheet.design import Library, Pcr, Primers, SampleSheet
from fyke.samplesheet.sheet import read_sample_sheet


@dataclass(frozen=True)
class Marker:
    name: str  # empty in a run of one marker, whose results are at the top of the output directory
    pcrs: list[Pcr]
    primers: tuple[Primers, ...]
    config: MarkerConfig
    methods: tuple[str, ...]

    @property
    def denoises_with_reference(self) -> bool:
        """Whether the error model runs, and takes equality with a reference barcode as evidence."""
        has_model = self.config.denoising.algorithm == "model"
        return has_model and INSERTS in list_tracks(self.methods) and bool(self.config.reference)

    @property
    def has_prepared_reference(self) -> bool:
        return bool(self.trained_methods) or self.denoises_with_reference

    @property
    def trained_methods(self) -> list[str]:
        """The methods that the run trains, because no model is given for them."""
        return [method for method in self.methods if method not in self.config.models]

    @property
    def given_paths(self) -> list[Path]:
        return [*(path for _, path in self.config.files), *self.config.models.values()]

    @property
    def used_files(self) -> set[Path]:
        roles = {"checklist"} if self.methods else set()
        if self.has_prepared_reference:
            roles |= {"reference", "taxonomy"}
        if any(METHODS[method].uses_auxiliary_inputs for method in self.trained_methods):
            roles |= {"tree", "communities"}
        return {path for role, path in self.config.files if role in roles}


@dataclass(frozen=True)
class RunConfig:
    config: Config
    sheet: SampleSheet
    markers: list[Marker]

    @property
    def output_directory(self) -> Path:
        if not self.config.out:
            raise UsageError("No output directory is given. Use --out, or `out` in the config.")
        return self.config.out.resolve()

    def list_warnings(self) -> list[str]:
        given = {path for marker in self.markers for _, path in marker.config.files}
        unused = given.difference(*(marker.used_files for marker in self.markers))
        return [
            *(
                f"The sheet has unrelated primer pairs. {pair.forward} and {pair.reverse} are "
                f"taken as the marker {name}; a `marker` column overrides this."
                for name, pair in self.sheet.inferred_markers.items()
            ),
            *(f"No method of this run reads {path}." for path in sorted(unused)),
            *(
                f"The sheet has no primers to cut {path} with. If its "
                "records extend beyond the reads' insert, assignments will be lost: use `fyke "
                "train --primers FORWARD REVERSE`, and give that model with --model."
                for marker in self.markers
                if marker.trained_methods and not marker.primers and self.config.preparation.cut
                for path in marker.config.reference_files
            ),
        ]

    def predicts_with_network(self, marker: Marker, method: str) -> bool:
        """Return whether `method` runs a network to classify. A given model's settings decide."""
        settings = marker.config.get_method_settings(method)
        if method in marker.config.models and METHODS[method].network:
            settings = settings.model_validate(read_manifest(marker.config.models[method]).settings)
        return settings.predicts_with_network

    def require_installed_methods(self) -> None:
        """Raise a `UsageError` if a method needs an extra that this environment lacks."""
        for marker in self.markers:
            for method in marker.methods:
                trains_network = METHODS[method].network and method in marker.trained_methods
                if trains_network or self.predicts_with_network(marker, method):
                    require_extra("networks", f"The method {method}")

    def list_libraries(self, *markers: Marker) -> list[Library]:
        """Return the libraries that hold a PCR of any of `markers`."""
        names = {pcr.library for marker in markers for pcr in marker.pcrs}
        return [library for library in self.sheet.libraries if library.name in names]

    def group_by_reading(self) -> dict[tuple[ReadSettings, str], list[Marker]]:
        """Return the markers that share a pass over the reads, by its settings and its track."""
        groups = defaultdict(list)
        for marker in self.markers:
            for track in list_tracks(marker.methods):
                groups[marker.config.reading, track].append(marker)
        return dict(groups)

    def get_layout(self, marker: Marker) -> MarkerLayout:
        return MarkerLayout(
            name=marker.name,
            methods=marker.methods,
            has_prepared_reference=marker.has_prepared_reference,
            checklist=marker.config.checklist,
            expected=self.config.curation.expected,
            primers=marker.primers,
            paired=any(
                lane.r2 for library in self.list_libraries(marker) for lane in library.lanes
            ),
            imports=tuple(self.config.comparison.obitools),
        )


def resolve_run_config(config: Config) -> RunConfig:
    """Read the sample sheet, and raise together all errors that show without opening reads."""
    if not config.samples:
        raise UsageError("No sample sheet is given. Use --samples, or `samples` in the config.")
    errors = [
        make_input_error(path, f"the {role} file does not exist", "Check its path")
        for role, path in config.list_input_files()
        if not path.exists()
    ]
    try:
        sheet = read_sample_sheet(config.samples, config.reads)
    except DataError as error:
        raise_together([error, *errors])
        raise
    names = sorted({pcr.marker for pcr in sheet.pcrs})
    if unknown_names := config.markers.keys() - set(names):
        raise UsageError(
            f"markers: the sheet has no marker {', '.join(sorted(unknown_names))}. "
            f"Its `marker` column has: {', '.join(names) or 'none'}."
        )
    markers = [_resolve_marker(config, sheet, name, is_single=len(names) == 1) for name in names]
    _check_directory_names(config, markers)
    if config.out:
        _check_inputs_outside_results(config, sheet, markers, config.out.resolve())
        check_output_directory(config.out.resolve(), [marker.name for marker in markers])
    for marker in markers:
        for method, model in marker.config.models.items():
            try:
                check_model(model, method, marker.primers)
            except DataError as error:
                errors.append(error)
    raise_together(errors)
    return RunConfig(config, sheet, markers)


def is_model_in_place(output_directory: Path, marker: Marker, method: str) -> bool:
    """Return whether the given model of `method` is the one in the output directory."""
    model = marker.config.models[method]
    return model.resolve() == (output_directory / marker.name / method / "model").resolve()


def _resolve_marker(config: Config, sheet: SampleSheet, name: str, is_single: bool) -> Marker:
    # The reference of inferred markers is cut with the primers of each.
    if not is_single and ((config.reference and not sheet.inferred_markers) or config.models):
        raise UsageError(
            "The sheet has several markers, and one reference or model cannot serve them all. "
            f"Give each its own in the config, as in `markers: {{{name}: {{reference: FILE}}}}`."
        )
    marker_config = config.markers.get(name, config)
    pcrs = [pcr for pcr in sheet.pcrs if pcr.marker == name]
    pcr_keys = {(pcr.library, pcr.name) for pcr in pcrs}
    primers = {
        primers
        for library in sheet.libraries
        for pair in library.tag_pairs
        if (library.name, pair.pcr) in pcr_keys and pair.primers.forward
        for primers in (pair.mix.list_inner_pairs() if pair.mix else [pair.primers])
    }
    methods = _select_methods(config, name, marker_config, is_single)
    return Marker(
        "" if is_single else name, pcrs, tuple(sorted(primers, key=repr)), marker_config, methods
    )


def _select_methods(
    config: Config, name: str, marker_config: MarkerConfig, is_single: bool
) -> tuple[str, ...]:
    """Return the requested methods, or the defaults given a reference, and any with a model."""
    is_from_preset = config.preset and list(marker_config.methods) == OBITOOLS_PRESET["methods"]
    is_requested = "methods" in marker_config.model_fields_set and not is_from_preset
    methods = marker_config.methods if is_requested or marker_config.reference else ()
    untrained = [method for method in methods if method not in marker_config.models]
    if untrained and not marker_config.reference:
        if is_single:
            raise UsageError(f"{untrained[0]} needs a reference. Use --reference, or --model.")
        if marker_config.methods != config.methods:
            raise UsageError(f"markers.{name}: {untrained[0]} needs a `reference`, or a model.")
        methods = ()
    return tuple(dict.fromkeys([*methods, *marker_config.models]))


def _check_directory_names(config: Config, markers: list[Marker]) -> None:
    if config.comparison.obitools and len(markers) > 1:
        raise UsageError("comparison.obitools needs a run of one marker.")
    for name in [*config.comparison.obitools, *(marker.name for marker in markers)]:
        if name.lower() in RESERVED_NAMES:
            raise UsageError(f"{name!r} is also the name of one of Fyke's results. Choose another.")


def _check_inputs_outside_results(
    config: Config, sheet: SampleSheet, markers: list[Marker], output_directory: Path
) -> None:
    """Reject an input that a job could overwrite. A model may be reused from its own path."""
    inputs = [config.samples, config.curation.expected, *config.comparison.obitools.values()]
    inputs += [file for library in sheet.libraries for file in library.files]
    for marker in markers:
        inputs += [path for _, path in marker.config.files]
        inputs += [
            model
            for method, model in marker.config.models.items()
            if not is_model_in_place(output_directory, marker, method)
        ]
    names = {*RESERVED_NAMES, *(marker.name for marker in markers)} - {""}
    prefixes = tuple(f"{output_directory / name}/" for name in names)
    for path in map(os.path.realpath, filter(None, inputs)):  # strings are faster than Path here
        if f"{path}/".startswith(prefixes):
            raise UsageError(f"{path} is an input, but lies among the results. Move it out.")
