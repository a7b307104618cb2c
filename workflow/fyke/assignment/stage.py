"""The stage that turns a model's stored predictions into taxonomic assignments."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fyke.assignment.decision import Decision
from fyke.classifiers.manifest import Manifest, read_manifest
from fyke.classifiers.model_directory import load_synonyms, load_taxonomy
from fyke.classifiers.prediction_files import read_predictions
from fyke.classifiers.registry import METHODS
from fyke.classifiers.settings import MethodSettings
from fyke.core import schemas
from fyke.core.frames import write_parquet, write_tsv

if TYPE_CHECKING:  # `write_assignments` does not need pandas
    import pandas as pd


@dataclass(frozen=True)
class Assigner:
    """Assigns the sequences of a run, alone or in their samples.

    Attributes
    ----------
    model
        The model directory.
    prediction_files
        The output of every shard of the `classify` rule.
    settings
        Values of the method's settings: its thresholds and, for `assign_in_samples`, the others.
    checklist
        The regional checklist, if any.
    """

    model: Path
    prediction_files: list[Path]
    settings: dict[str, Any]
    checklist: Path | None = None

    @cached_property
    def _manifest(self) -> Manifest:
        return read_manifest(self.model)

    @cached_property
    def _settings(self) -> MethodSettings:
        return METHODS[self._manifest.method].settings.model_validate(self.settings)

    @property
    def depends_on_sample(self) -> bool:
        return bool(self.checklist) or METHODS[self._manifest.method].reads_samples

    def write_assignments(self, parquet_path: Path, tsv_path: Path) -> None:
        """Write the assignment of each sequence from the sequence alone, in order of id."""
        ids, predictions = read_predictions(self.prediction_files)
        decision = Decision(predictions, load_taxonomy(self.model), self._settings)
        nodes = decision.choose_taxa(self._manifest.get_threshold(self._settings))
        assignments = decision.build_columns(ids, nodes)
        write_parquet(parquet_path, assignments, schemas.ASSIGNMENTS)
        write_tsv(tsv_path, assignments)

    def assign_in_samples(self, occurrences: pd.DataFrame) -> pd.DataFrame:
        """Assign each row of `occurrences`, which has `sample`, `region`, `id` and `sequence`."""
        import pandas as pd

        from fyke.assignment.in_samples import assign_taxonomy_in_samples
        from fyke.classifiers.stages import load_classifier
        from fyke.reference.checklist import read_checklist

        ids, predictions = read_predictions(self.prediction_files)
        rescores = METHODS[self._manifest.method].reads_samples
        return assign_taxonomy_in_samples(
            occurrences.assign(query=pd.Index(ids).get_indexer(pd.Index(occurrences["id"]))),
            predictions,
            load_taxonomy(self.model),
            self._settings,
            self._manifest.get_threshold(self._settings),
            read_checklist(self.checklist, load_synonyms(self.model)) if self.checklist else None,
            load_classifier(self.model, self._settings.get_model_settings()) if rescores else None,
        )
