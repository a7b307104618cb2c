"""The model format: plain arrays, the taxonomy, and a manifest with the checksums of both."""

import json
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file, save

from fyke import __version__
from fyke.classifiers.manifest import (
    MANIFEST,
    TAXONOMY,
    WEIGHTS,
    Manifest,
    check_replaceable,
    read_manifest,
)
from fyke.classifiers.model import ModelState
from fyke.classifiers.settings import MethodSettings
from fyke.core.atomic import atomic_path
from fyke.core.files import compute_checksum
from fyke.reference.barcodes import Reference
from fyke.reference.taxonomy import Taxonomy


def save_model(
    directory: Path,
    method: str,
    state: ModelState,
    reference: Reference,
    settings: MethodSettings,
    seed: int,
) -> None:
    """Write `state` to `directory` atomically, with the inputs of its training in the manifest."""
    check_replaceable(directory)
    # safetensors ignores strides, so every array must be C-contiguous.
    arrays = {name: np.asarray(array, order="C") for name, array in state.arrays.items()}
    with atomic_path(directory.resolve()) as staging:
        staging.mkdir()
        (staging / WEIGHTS).write_bytes(save(arrays))
        synonyms = {"synonyms": reference.synonyms} if reference.synonyms else {}
        (staging / TAXONOMY).write_text(json.dumps({**state.taxonomy.to_json(), **synonyms}))
        manifest = Manifest(
            fyke_version=__version__,
            method=method,
            primers=reference.primers,
            settings=settings.get_model_settings(),
            seed=seed,
            reference_checksum=reference.checksum,
            reference_records=len(reference.ids),
            reference_sources=reference.sources,
            threshold=state.threshold,
            details=state.details,
            checksums={name: compute_checksum(staging / name) for name in (TAXONOMY, WEIGHTS)},
        )
        (staging / MANIFEST).write_bytes(manifest.model_dump_json(indent=2).encode())


def load_model(directory: Path) -> tuple[Manifest, ModelState]:
    manifest = read_manifest(directory)
    taxonomy, arrays = load_taxonomy(directory), load_file(directory / WEIGHTS)
    return manifest, ModelState(taxonomy, arrays, manifest.details, manifest.threshold)


def load_synonyms(directory: Path) -> dict[str, str]:
    """Return the accepted name of each synonym that the model's reference knew."""
    return dict(json.loads((directory / TAXONOMY).read_bytes()).get("synonyms", {}))


def load_taxonomy(directory: Path) -> Taxonomy:
    return Taxonomy.from_json(json.loads((directory / TAXONOMY).read_bytes()))
