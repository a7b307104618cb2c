"""Runs trials: splits the reference, trains, adds noise, classifies, and records the outcomes."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any, Protocol, runtime_checkable

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from fyke.assignment.decision import Decision
from fyke.classifiers.auxiliary import AuxiliaryData, import_zero_shot_module
from fyke.classifiers.manifest import resolve_threshold
from fyke.classifiers.model import (
    AuxiliaryInputs,
    Classifier,
    SampleOccurrences,
    SampleRescorer,
    TrainingContext,
)
from fyke.classifiers.predictions import Predictions
from fyke.classifiers.registry import METHODS
from fyke.classifiers.settings import MethodSettings
from fyke.core.arrays import Indices, find_unique_pairs
from fyke.core.frames import write_parquet
from fyke.evaluation.datasets import (
    Dataset,
    cut_fragments,
    get_lineages,
    make_accuracy_dataset,
    make_fold_dataset,
    make_novelty_dataset,
    select_clade,
)
from fyke.evaluation.outcomes import ACCEPTED_FRACTION, BASELINES, OUTCOMES, Trial
from fyke.evaluation.zero_shot import make_zero_shot_dataset, project_embedding, read_site_codes
from fyke.reference.barcodes import Reference
from fyke.reference.taxonomy import Taxonomy
from fyke.sequence.noise import TRAINING_NOISE


@runtime_checkable
class NoveltyScorer(Protocol):
    """A classifier with novelty detectors."""

    def score_novelty(
        self, sequences: Sequence[str], accepted_fraction: float, threads: int
    ) -> tuple[Indices, dict[str, NDArray[np.float64]]]:
        """Return the taxon of each sequence's nearest barcode, and each detector's margins."""
        ...


def run_trials(
    trials: list[Trial],
    settings: dict[str, Any],
    prepared: Path,
    inputs: AuxiliaryInputs,
    threads: int,
    checkpoints: Path,
    outcomes: Path,
) -> None:
    """Run `trials`, which have one method, and write their OUTCOMES to the file `outcomes`.

    Parameters
    ----------
    settings
        The method's settings, as JSON values.
    prepared
        The prepared reference.
    checkpoints
        A directory in which an interrupted training keeps its state.
    """
    reference, tables = Reference.load(prepared), []
    for trial in trials:
        dataset = make_dataset(reference, trial, inputs)
        context = TrainingContext(trial.seed, threads, checkpoints, inputs)
        tables.append(run_trial(trial, dataset, settings, context))
    write_parquet(outcomes, pd.concat(tables, ignore_index=True), OUTCOMES)


def make_dataset(reference: Reference, trial: Trial, inputs: AuxiliaryInputs) -> Dataset:
    """Split `reference` by the trial's scheme."""
    match trial.scheme:
        case "split" | "whole":
            return make_accuracy_dataset(reference, trial.scheme == "split", trial.seed)
        case "fold":
            return make_fold_dataset(reference, trial.fold, trial.fold_count, trial.seed)
        case "novelty":
            records = select_clade(reference, trial.clade)
            records = cut_fragments(records, trial.length) if trial.length else records
            return make_novelty_dataset(records, trial.database == "small", trial.seed)
        case "zero-shot":
            data, site_codes = AuxiliaryData.read(inputs), read_site_codes(inputs.communities)
            return make_zero_shot_dataset(reference, data, site_codes, trial.seed)


def run_trial(
    trial: Trial, dataset: Dataset, settings: Mapping[str, Any], context: TrainingContext
) -> pd.DataFrame:
    """Train the trial's model on `dataset`, and return the OUTCOMES of its queries."""
    if trial.method == BASELINES:
        table = pd.concat(_run_baselines(trial, dataset), ignore_index=True)
    else:
        table = _run_method(trial, dataset, settings, context)
    group = dataset.training.taxonomy.format_lineage(trial.clade) or "all"
    return table.assign(**asdict(trial), group=group).reindex(columns=OUTCOMES.names)


def _run_baselines(trial: Trial, dataset: Dataset) -> Iterator[pd.DataFrame]:
    # Imported here because it needs the extra `evaluate`.
    from fyke.evaluation.baselines import classify_with_baselines

    queries, sequences = dataset.describe_queries(), dataset.draw_noisy_queries()
    queries = queries.assign(weighed="alone", rank="species", truth=queries["species"])
    for name, species_ids in classify_with_baselines(
        dataset.training, sequences, int(trial.value), TRAINING_NOISE[trial.train_noise], trial.seed
    ):
        yield queries.assign(model=name, best=get_lineages(dataset.training.taxonomy, species_ids))


def _run_method(
    trial: Trial, dataset: Dataset, values: Mapping[str, Any], context: TrainingContext
) -> pd.DataFrame:
    method = METHODS[trial.method]
    overrides = {trial.setting: trial.value} if trial.setting else {}
    settings = method.settings.model_validate({**values, **overrides})
    module = method.import_module()
    if dataset.auxiliary_data:
        state = import_zero_shot_module(trial.method).fit_with_data(
            dataset.training, dataset.auxiliary_data, settings, context
        )
    else:
        state = module.fit(dataset.training, settings, context)
    classifier = module.load(state, settings)
    sequences = dataset.draw_noisy_queries(method.raw_reads)
    threshold = resolve_threshold(trial.method, settings, state.threshold)
    table = classify_queries(
        dataset, sequences, classifier, state.taxonomy, settings, threshold, context.threads
    )
    if trial.scheme == "novelty" and isinstance(classifier, NoveltyScorer):
        nearest, margins = classifier.score_novelty(sequences, ACCEPTED_FRACTION, context.threads)
        species_ids = state.taxonomy.get_ancestors_at_rank("species")[nearest]
        table = table.assign(nearest=get_lineages(state.taxonomy, species_ids), **margins)
    return table.assign(model=state.details["model"] if dataset.auxiliary_data else trial.method)


def classify_queries(
    dataset: Dataset,
    sequences: Sequence[str],
    classifier: Classifier,
    taxonomy: Taxonomy,
    settings: MethodSettings,
    threshold: float,
    threads: int,
) -> pd.DataFrame:
    """Classify each query alone and, where the dataset has samples, also within its sample.

    Parameters
    ----------
    sequences
        The result of `dataset.draw_noisy_queries`.
    taxonomy
        The model's taxonomy.
    settings, threshold
        The parameters of the taxonomic assignment.

    Returns
    -------
    DataFrame
        The columns of OUTCOMES from `noise` to `novel`.
    """
    sequence_ids, distinct = pd.factorize(np.array(sequences, object), sort=True)
    alone = classifier.predict_proba(distinct.tolist(), threads)
    contexts = {"alone": (alone, sequence_ids)}
    if dataset.samples is not None and isinstance(classifier, SampleRescorer):
        samples, members, occurrence_ids = find_unique_pairs(dataset.samples, sequence_ids)
        occurrences = SampleOccurrences(members, samples, distinct[members])
        rescored, query_indices = classifier.rescore_by_sample(alone, occurrences)
        contexts["in its sample"] = rescored, query_indices[occurrence_ids]
    queries, mappings, tables = dataset.describe_queries(), dataset.map_ranks(taxonomy), []
    lineages = get_lineages(taxonomy, np.arange(len(taxonomy)))
    # `rows` holds the row of `predictions` for each query.
    for context, (predictions, rows) in contexts.items():
        decision = Decision(predictions, taxonomy, settings)
        assigned = decision.choose_taxa(threshold)
        novel = decision.build_table([""] * len(assigned), assigned)["novel"]
        best_species = predictions.query_statistics["best_species"]
        for rank, (truth, ancestors) in mappings.items():
            columns = {
                "truth": np.tile(truth, len(dataset.noise_levels)),
                "best": lineages[ancestors[best_species[rows]]],
                "named": lineages[ancestors[assigned[rows]]],
                "probability": _sum_best_probability(predictions, rank, ancestors)[rows],
                "novel": novel.to_numpy(bool, na_value=False)[rows],
            }
            tables.append(queries.assign(weighed=context, rank=rank, **columns))
    return pd.concat(tables, ignore_index=True)


def _sum_best_probability(
    predictions: Predictions, rank: str, ancestors: NDArray[np.int32]
) -> NDArray[np.float64]:
    """Return the probability of the taxon at `rank` that contains each query's best species."""
    statistics, table = predictions.query_statistics, predictions.taxon_probabilities
    if rank == "species" or not predictions.has_probabilities:
        return statistics["best_probability"].clip(max=1)
    best_taxa = ancestors[statistics["best_species"]]
    weights = table["probability"] * (ancestors[table["node"]] == best_taxa[table["query"]])
    return np.bincount(table["query"], weights, len(predictions)).astype(np.float64).clip(max=1)


def write_embedding(
    method: str,
    settings: dict[str, Any],
    seed: int,
    prepared: Path,
    inputs: AuxiliaryInputs,
    threads: int,
    embedding: Path,
) -> None:
    """Write a t-SNE projection of a zero-shot method's species vectors to the file `embedding`."""
    vectors = import_zero_shot_module(method).embed_species(
        Reference.load(prepared),
        AuxiliaryData.read(inputs),
        METHODS[method].settings.model_validate(settings),
        TrainingContext(seed, threads),
    )
    write_parquet(embedding, project_embedding(vectors, seed), pa.schema([]))
