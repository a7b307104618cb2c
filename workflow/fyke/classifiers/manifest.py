"""The manifest of a model directory, and its checks. Planning a run imports it, so no NumPy."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from fyke.classifiers.registry import METHODS
from fyke.classifiers.settings import MethodSettings
from fyke.core.errors import DataError, UsageError, make_input_error
from fyke.core.files import compute_checksum
from fyke.samplesheet.design import Primers
from fyke.sequence.primer_overlap import find_extension

FORMAT = 1
MANIFEST, TAXONOMY, WEIGHTS = "manifest.json", "taxonomy.json", "weights.safetensors"


class Manifest(BaseModel):
    format: int = FORMAT
    fyke_version: str
    method: str
    primers: tuple[Primers, ...]
    settings: dict[str, Any]
    seed: int
    reference_checksum: str
    reference_records: int
    reference_sources: tuple[str, ...]
    threshold: float | None
    details: dict[str, Any]
    checksums: dict[str, str]  # the SHA-256 of the directory's other files

    def get_threshold(self, settings: MethodSettings) -> float:
        return resolve_threshold(self.method, settings, self.threshold)


def resolve_threshold(
    method: str, settings: MethodSettings, fitted_threshold: float | None
) -> float:
    """Return `settings.threshold`, or `fitted_threshold` if that setting is `fitted`."""
    if settings.threshold != "fitted":
        return settings.threshold
    if fitted_threshold is None:
        raise UsageError(
            f"{method}.threshold is `fitted`, but this model chose none in training. "
            "Give a number between 0 and 1."
        )
    return fitted_threshold


def read_manifest(directory: Path) -> Manifest:
    """Read the manifest of a model, and verify its format and the checksums of its files."""
    path = directory / MANIFEST
    if not path.is_file():
        cause = f"not a model: it has no {MANIFEST}"
        raise make_input_error(directory, cause, "Give a directory that `fyke train` wrote")
    try:
        stored = json.loads(path.read_bytes())
        if stored["format"] > FORMAT:
            cause = f"the model has format {stored['format']}, and this Fyke reads up to {FORMAT}"
            raise make_input_error(directory, cause, "Update Fyke, or train the model again")
        manifest = Manifest.model_validate(stored)
    except (ValidationError, ValueError, TypeError, KeyError) as error:
        raise _make_damage_error(directory, MANIFEST) from error
    if manifest.method not in METHODS:
        cause = f"this Fyke has no method {manifest.method}"
        raise make_input_error(directory, cause, "Update Fyke")
    for name in (TAXONOMY, WEIGHTS):
        file = directory / name
        if not file.is_file() or compute_checksum(file) != manifest.checksums.get(name):
            raise _make_damage_error(directory, name)
    return manifest


def check_model(directory: Path, method: str, primers: Iterable[Primers] = ()) -> Manifest:
    """Read a manifest, and raise a `DataError` unless the model is of `method` and `primers`."""
    manifest = read_manifest(directory)
    if manifest.method != method:
        cause = f"this is a model of {manifest.method}, not of {method}"
        remedy = f"Give it as {manifest.method}=DIRECTORY, or train one of {method}"
        raise make_input_error(directory, cause, remedy)
    unknown_primers = [
        pair
        for pair in primers
        if pair.forward and not any(_have_same_insert(pair, known) for known in manifest.primers)
    ]
    if manifest.primers and unknown_primers:
        cause = (
            f"the model was trained for the primers {_format_primers(manifest.primers)}, "
            f"and this run has {_format_primers(unknown_primers)}"
        )
        raise make_input_error(directory, cause, "Train a model with the run's primers")
    return manifest


def check_replaceable(directory: Path) -> None:
    """Raise a `UsageError` unless `directory` is absent, empty or a model."""
    if not directory.exists():
        return
    if directory.is_dir():
        # Snakemake puts a timestamp into each directory output.
        names = {path.name for path in directory.iterdir()} - {".snakemake_timestamp"}
        if not names or (WEIGHTS in names and names <= {MANIFEST, TAXONOMY, WEIGHTS}):
            return
    raise UsageError(
        f"{directory} exists and holds something other than a model. Name a new directory."
    )


def _make_damage_error(directory: Path, file_name: str) -> DataError:
    cause = f"the model is damaged: {file_name} is missing or altered"
    remedy = "Copy the whole directory again, or retrain the model"
    return make_input_error(directory, cause, remedy)


def _have_same_insert(first: Primers, second: Primers) -> bool:
    """Return whether two pairs are equal, or variants with the same 3' ends, as in a primer mix."""
    ends = ((first.forward, second.forward), (first.reverse, second.reverse))
    return all(find_extension(*end) == 0 for end in ends)


def _format_primers(primers: Iterable[Primers]) -> str:
    return ", ".join(f"{pair.forward}/{pair.reverse}" for pair in primers)
