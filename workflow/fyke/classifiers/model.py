"""The interface of a method: a module that fits and loads a model, and the model's classifier."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from fyke.classifiers.predictions import Predictions
from fyke.core.arrays import Indices
from fyke.reference.barcodes import Reference
from fyke.reference.taxonomy import Taxonomy

Arrays = dict[str, NDArray[Any]]


@dataclass(frozen=True)
class AuxiliaryInputs:
    """The files that describe species beyond the reference."""

    tree: Path | None = None
    communities: Path | None = None
    taxonomy: Path | None = None


@dataclass(frozen=True)
class TrainingContext:
    """The resources of a training run. Only `seed` and `auxiliary_inputs` affect the model."""

    seed: int = 0
    threads: int = 1
    checkpoints: Path | None = None  # a directory that persists when the job is killed
    auxiliary_inputs: AuxiliaryInputs = field(default_factory=AuxiliaryInputs)


@dataclass(frozen=True)
class ModelState:
    """The method-specific contents of a model directory."""

    taxonomy: Taxonomy
    arrays: Arrays
    details: dict[str, Any] = field(default_factory=dict)  # JSON values
    threshold: float | None = None  # the value of the setting `threshold: fitted`


class SampleOccurrences(NamedTuple):
    """The distinct pairs of a query and a sample, sorted by sample and then by sequence.

    Each array has the shape (occurrence_count,).
    """

    query_indices: Indices
    sample_indices: Indices
    sequences: NDArray[np.object_]


class Classifier(Protocol):
    def predict_proba(self, sequences: Sequence[str], threads: int) -> Predictions:
        """Classify one or more normalised sequences, each independently of the others."""
        ...

    def get_barcodes(self) -> Sequence[str]:
        """Return the distinct barcodes of the reference, on the forward strand."""
        ...


@runtime_checkable
class SampleRescorer(Classifier, Protocol):
    """A classifier that also uses which sequences occur in the same samples."""

    def rescore_by_sample(
        self, predictions: Predictions, occurrences: SampleOccurrences
    ) -> tuple[Predictions, Indices]:
        """Rescore the `predictions` of `predict_proba`, given one or more `occurrences`.

        Returns
        -------
        predictions
            The rescored predictions. A sequence may have one query per sample, or one in all.
        query_indices
            The query of each occurrence in them, of shape (occurrence_count,).
        """
        ...


class MethodModule(Protocol):
    """The functions of a method's module. `settings` is an instance of `Method.settings`."""

    def fit(self, reference: Reference, settings: Any, context: TrainingContext) -> ModelState: ...

    def load(self, state: ModelState, settings: Any) -> Classifier: ...
