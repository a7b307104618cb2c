"""The stages that train a model and classify sequences with it, for any method."""

from pathlib import Path
from typing import Any

from fyke.classifiers.manifest import check_replaceable
from fyke.classifiers.model import AuxiliaryInputs, Classifier, TrainingContext
from fyke.classifiers.model_directory import load_model, load_taxonomy, save_model
from fyke.classifiers.predictions import EMPTY_PREDICTIONS
from fyke.classifiers.registry import METHODS
from fyke.classifiers.settings import MethodSettings
from fyke.core.extras import require_extra
from fyke.reference.barcodes import Reference


def train_model(
    method: str,
    reference_path: Path,
    settings: dict[str, Any],
    seed: int,
    threads: int,
    checkpoint_directory: Path,
    model_directory: Path,
    auxiliary_inputs: AuxiliaryInputs | None = None,
) -> None:
    """Train `method` on the prepared reference at `reference_path`, and save the model."""
    check_replaceable(model_directory)
    method_settings = METHODS[method].settings.model_validate(settings)
    inputs = auxiliary_inputs or AuxiliaryInputs()
    context = TrainingContext(seed, threads, checkpoint_directory, inputs)
    fit_and_save(method, Reference.load(reference_path), method_settings, context, model_directory)


def fit_and_save(
    method: str,
    reference: Reference,
    settings: MethodSettings,
    context: TrainingContext,
    model_directory: Path,
) -> None:
    state = METHODS[method].import_module().fit(reference, settings, context)
    save_model(model_directory, method, state, reference, settings, context.seed)


def classify_shard(
    model_directory: Path,
    settings: dict[str, Any],
    variant_paths: list[Path],
    shard_index: int,
    shard_count: int,
    threads: int,
    predictions_path: Path,
) -> None:
    """Classify one shard of the distinct sequences in `variant_paths`, and write the predictions.

    In order of id, the shard has every `shard_count`th sequence, from `shard_index`.
    """
    # Imported here because training does not need pyarrow.
    from pyarrow.parquet import ParquetFile

    from fyke.classifiers.joined_queries import predict_sequences
    from fyke.classifiers.prediction_files import write_predictions

    sequences_by_id: dict[str, str] = {}
    for path in variant_paths:
        columns = ParquetFile(path).read(["id", "sequence"]).to_pydict()
        sequences_by_id.update(zip(columns["id"], columns["sequence"], strict=True))
    ids, predictions = sorted(sequences_by_id)[shard_index::shard_count], EMPTY_PREDICTIONS
    if ids:
        sequences = [sequences_by_id[sequence_id] for sequence_id in ids]
        classifier, taxonomy = (
            load_classifier(model_directory, settings),
            load_taxonomy(model_directory),
        )
        predictions = predict_sequences(classifier, taxonomy, sequences, threads)
    write_predictions(predictions_path, ids, predictions)


def load_classifier(model_directory: Path, settings: dict[str, Any]) -> Classifier:
    """Load a saved model, with `settings` overriding those that it was trained with."""
    manifest, state = load_model(model_directory)
    method = METHODS[manifest.method]
    # The stored settings decide: a config cannot change which kind of model was trained.
    if method.settings.model_validate(manifest.settings).predicts_with_network:
        require_extra("networks", f"This model of {manifest.method}")
    method_settings = method.settings.model_validate(manifest.settings | settings)
    return method.import_module().load(state, method_settings)
