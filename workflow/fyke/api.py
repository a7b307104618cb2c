"""The Python API for training and classifying, which `fyke train` and `fyke classify` call."""

import json
import shutil
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import ValidationError

from fyke.classifiers.manifest import check_replaceable, read_manifest
from fyke.classifiers.model import AuxiliaryInputs, Classifier, TrainingContext
from fyke.classifiers.model_directory import load_synonyms, load_taxonomy
from fyke.classifiers.predictions import EMPTY_PREDICTIONS
from fyke.classifiers.queries import Query, read_queries, validate_queries
from fyke.classifiers.registry import METHODS
from fyke.classifiers.stages import fit_and_save, load_classifier
from fyke.core.errors import UsageError
from fyke.core.extras import require_extra
from fyke.core.settings import Settings
from fyke.reference.barcodes import Reference
from fyke.reference.prepare import Rejection, load_reference
from fyke.reference.settings import ReferenceSettings
from fyke.reference.taxonomy import Taxonomy
from fyke.samplesheet.cells import CellError, parse_primer
from fyke.samplesheet.design import Primers

if TYPE_CHECKING:
    import pandas as pd

AnyPath = str | PathLike[str]

# For a query with a sample, these are repeated with the suffix `_alone`, from the sequence alone.
SEQUENCE_ONLY_COLUMNS = ["taxon", "rank", "best_species", "best_probability", "inferred"]


@dataclass(frozen=True)
class TrainedModel:
    """A saved model. It can be passed wherever the path of a model directory is expected.

    Attributes
    ----------
    folder
        The model directory.
    reference
        The records that the model was trained on.
    rejected
        The other records, each with the reason.
    """

    folder: Path
    reference: Reference
    rejected: list[Rejection]

    def __fspath__(self) -> str:
        return str(self.folder)

    def __repr__(self) -> str:
        return f"<{self.folder}: {len(self.reference.ids)} records, {len(self.rejected)} rejected>"


def train(
    method: str,
    reference: AnyPath | Iterable[AnyPath],
    out: AnyPath,
    *,
    taxonomy: AnyPath | None = None,
    tree: AnyPath | None = None,
    communities: AnyPath | None = None,
    primers: tuple[str, str] | None = None,
    settings: Mapping[str, Any] | None = None,
    preparation: Mapping[str, Any] | None = None,
    seed: int = 0,
    threads: int = 1,
) -> TrainedModel:
    """Train a model on a reference, and save it.

    Parameters
    ----------
    method
        The name of a classification method.
    reference
        The reference database, in one file or several.
    out
        The model directory to write. It replaces an existing model, and nothing else.
    taxonomy
        Lineages, for a reference that has only species names or taxids.
    tree, communities
        A Newick phylogeny and a table of known communities, for a method that uses them.
    primers
        The forward and the reverse primer, 5' to 3', to which the records are trimmed.
    settings, preparation
        Values for the config's groups of the method and of `preparation`.
    seed
        The random seed of training.
    threads
        The maximum number of threads.

    Raises
    ------
    fyke.core.errors.UsageError
        If an argument is invalid, or if the method needs an extra that is not installed.
    fyke.core.errors.DataError
        If an input file cannot be used.
    """
    directory = Path(out).absolute()
    if method not in METHODS:
        raise UsageError(f"There is no method {method!r}. Choose one of {', '.join(METHODS)}.")
    if METHODS[method].network:
        require_extra("networks", f"Training the method {method}")
    method_settings = _validate_settings(METHODS[method].settings, settings)
    check_replaceable(directory)
    auxiliary_inputs = AuxiliaryInputs(
        *(Path(path) if path else None for path in (tree, communities, taxonomy))
    )
    records, rejected = load_reference(
        Path(reference) if isinstance(reference, str | PathLike) else list(map(Path, reference)),
        auxiliary_inputs.taxonomy,
        [parse_primers(*primers)] if primers else [],
        _validate_settings(ReferenceSettings, preparation),
    )
    checkpoint_directory = directory.parent / f".{directory.name}.checkpoints"
    context = TrainingContext(seed, threads, checkpoint_directory, auxiliary_inputs)
    fit_and_save(method, records, method_settings, context, directory)
    shutil.rmtree(checkpoint_directory, ignore_errors=True)
    return TrainedModel(directory, records, rejected)


def classify(
    queries: AnyPath | Mapping[str, str] | Iterable[str],
    model: AnyPath,
    *,
    settings: Mapping[str, Any] | None = None,
    checklist: AnyPath | None = None,
    threads: int = 1,
) -> "pd.DataFrame":  # noqa: UP037 - `inspect.signature` would evaluate it, and find no `pd`
    """Assign sequences to taxa with a saved model.

    Parameters
    ----------
    queries
        A FASTA file, a table, a mapping from id to sequence, or sequences, which are numbered from
        1. A method that rescores by sample uses the column `sample` of a table.
    model
        A model directory, or the result of `train`.
    settings
        Values that override the method's settings, such as its thresholds.
    checklist
        A table of known species, which are favoured whatever their region.
    threads
        The maximum number of threads.

    Returns
    -------
    pandas.DataFrame
        The columns of assignments.tsv, with a row for each query in the order given.

    Raises
    ------
    fyke.core.errors.UsageError
        If a setting is invalid, or if the model needs an extra that is not installed.
    fyke.core.errors.DataError
        If a query is not DNA, or if the model is damaged.
    """
    # Imported here because training does not need pandas.
    import pandas as pd

    from fyke.assignment.decision import assign_taxonomy
    from fyke.assignment.in_samples import assign_taxonomy_in_samples
    from fyke.classifiers.joined_queries import predict_sequences
    from fyke.reference.checklist import read_checklist

    manifest = read_manifest(Path(model))
    method = METHODS[manifest.method]
    method_settings = _validate_settings(method.settings, {**manifest.settings, **(settings or {})})
    for name in method_settings.training_fields:
        if name in manifest.settings and getattr(method_settings, name) != manifest.settings[name]:
            raise UsageError(
                f"{manifest.method}.{name} applies in training, and this model was trained with "
                f"{manifest.settings[name]}. Train a model with the new value, or remove it."
            )
    species_list = (
        read_checklist(Path(checklist), load_synonyms(Path(model))) if checklist else None
    )
    threshold = manifest.get_threshold(method_settings)
    classifier, taxonomy = _load_cached_model(
        Path(model), manifest.model_dump_json(), json.dumps(method_settings.get_model_settings())
    )
    rows = pd.DataFrame(_collect_queries(queries), columns=Query._fields)
    sequences = sorted(set(rows["sequence"]))
    predictions = (
        predict_sequences(classifier, taxonomy, sequences, threads)
        if sequences
        else EMPTY_PREDICTIONS
    )
    rows["query"] = query_indices = pd.Index(sequences).get_indexer(pd.Index(rows["sequence"]))
    table = assign_taxonomy(sequences, predictions, taxonomy, method_settings, threshold)
    table = table.take(query_indices).reset_index(drop=True).assign(id=rows["id"])
    has_sample = rows["sample"] != ""
    sequence_only, parts = table[SEQUENCE_ONLY_COLUMNS].add_suffix("_alone"), []
    for occurrences, rescorer in (
        (rows[has_sample], classifier if method.reads_samples else None),
        (rows[~has_sample], None),
    ):
        if len(occurrences) and (rescorer is not None or checklist):
            # Without a sample, a query has no others whose detections could support it.
            samples = occurrences["sample"].mask(~has_sample, "\t" + occurrences["sequence"])
            part = assign_taxonomy_in_samples(
                occurrences.assign(sample=samples, region=""),
                predictions,
                taxonomy,
                method_settings,
                threshold,
                species_list,
                rescorer,
            )
            parts.append(part[table.columns].astype(table.dtypes).set_axis(occurrences.index))
    if parts:
        reassigned = pd.concat(parts)
        table = pd.concat([reassigned, table.drop(reassigned.index)]).sort_index()
        table = table.join(sequence_only)
    return table.assign(sample=rows["sample"]) if has_sample.any() else table


def parse_primers(forward: str, reverse: str) -> Primers:
    try:
        return Primers(parse_primer(forward), parse_primer(reverse))
    except CellError as error:
        raise UsageError("primers: {}. {}.".format(*error.args)) from None


def _collect_queries(queries: AnyPath | Mapping[str, str] | Iterable[str]) -> list[Query]:
    if isinstance(queries, str | PathLike):
        return read_queries(Path(queries))
    pairs = queries.items() if isinstance(queries, Mapping) else (("", item) for item in queries)
    return validate_queries((Query(str(name), sequence) for name, sequence in pairs), "queries")


@lru_cache(maxsize=1)
def _load_cached_model(
    directory: Path, manifest_json: str, settings_json: str
) -> tuple[Classifier, Taxonomy]:
    """`manifest_json` is part of the cache key, so that a replaced model is loaded again."""
    return load_classifier(directory, json.loads(settings_json)), load_taxonomy(directory)


def _validate_settings[Group: Settings](
    group: type[Group], values: Mapping[str, Any] | None
) -> Group:
    try:
        return group.model_validate(values or {})
    except ValidationError as error:
        lines = [f"{'.'.join(map(str, item['loc']))}: {item['msg']}." for item in error.errors()]
        lines.append(f"The settings are {', '.join(group.model_fields)}.")
        raise UsageError("\n".join(lines)) from None
