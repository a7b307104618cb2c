"""Trains the alignment model: placement rankers for single queries, and one for samples."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import torch

from fyke.classifiers.model import Arrays
from fyke.classifiers.phylo import training_data
from fyke.classifiers.phylo.alignment import community, model
from fyke.classifiers.phylo.alignment.features import FEATURE_COUNT, RANK_COUNT
from fyke.classifiers.phylo.edit_costs import BarcodeAligner
from fyke.classifiers.phylo.ranker import initialise_ranker
from fyke.classifiers.phylo.species_index import CandidateProbabilities, SpeciesIndex
from fyke.classifiers.phylo.trainer import RankerExamples, Trainer
from fyke.classifiers.phylo.training_data import TrainingQueries

PLACEMENT_HIDDEN_SIZE, COMMUNITY_HIDDEN_SIZE = 48, 24
PLACEMENT_BATCH_SIZE, COMMUNITY_BATCH_SIZE = 24, 192
MIN_STEPS, MAX_STEPS = 200, 2000


def fit_alignment_model(index: SpeciesIndex, trainer: Trainer) -> Arrays:
    """Return the weights of the placement rankers and, if there are sites, the community ranker."""
    rng = np.random.default_rng(trainer.seed)
    queries = training_data.generate_training_queries(index, rng)
    batches = _compute_placement_features(index, queries, trainer.threads)
    weights = _fit_placement_rankers(index, queries, batches, trainer)
    if index.sites:
        predictions = [batch.predict_proba(weights) for batch in batches]
        candidates = CandidateProbabilities(*map(np.concatenate, zip(*predictions, strict=True)))
        weights |= _fit_community_ranker(index, queries, candidates, rng, trainer)
    return weights


def _compute_placement_features(
    index: SpeciesIndex, queries: TrainingQueries, threads: int
) -> list[model.PlacementFeatures]:
    """Return the features of each batch of `queries`, in half precision to limit memory use."""
    untrained_model, aligner = model.AlignmentModel(index, {}), BarcodeAligner(index.barcodes)

    def compute_batch(batch: TrainingQueries) -> model.PlacementFeatures:
        sequences = batch.sequences.tolist()
        edit_costs = aligner.compute_edit_costs(sequences)
        placement = untrained_model.compute_features(sequences, edit_costs, batch.exclusions)
        return placement._replace(features=torch.from_numpy(placement.features).half().numpy())

    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(compute_batch, queries.split_batches()))


def _fit_placement_rankers(
    index: SpeciesIndex,
    queries: TrainingQueries,
    batches: list[model.PlacementFeatures],
    trainer: Trainer,
) -> Arrays:
    examples = [
        RankerExamples(features, logits, batch.find_targets(index, taxa))
        for batch, (taxa, logits, features) in zip(queries.split_batches(), batches, strict=True)
    ]
    sizes = FEATURE_COUNT, PLACEMENT_HIDDEN_SIZE
    weights = initialise_ranker(model.SPECIES_RANKER, *sizes, 1, trainer.seed)
    weights |= initialise_ranker(model.HIGHER_RANKER, *sizes, RANK_COUNT + 1, trainer.seed)
    return trainer.fit_ranker(
        "placement",
        weights,
        lambda parameters, features: torch.hstack(model.compute_corrections(parameters, features)),
        examples,
        PLACEMENT_BATCH_SIZE,
        int(np.clip(len(np.unique(queries.leaves)) // 2, MIN_STEPS, MAX_STEPS)),
        training_data.compute_query_priors(index, queries, trainer.settings.unbarcoded_share),
    )


def _fit_community_ranker(
    index: SpeciesIndex,
    queries: TrainingQueries,
    candidates: CandidateProbabilities,
    rng: np.random.Generator,
    trainer: Trainer,
) -> Arrays:
    community_model, examples = community.CommunityModel(index), []
    masked_taxa = index.taxa[queries.leaves] * queries.has_kind(training_data.UNBARCODED)
    unbarcoded_fraction = trainer.settings.unbarcoded_share
    samples = training_data.generate_training_samples(index, queries, unbarcoded_fraction, rng)
    for rows, site, excluded_site_count in samples:
        sample_queries, sample_candidates = queries.select_rows(rows), candidates.select_rows(rows)
        sequences = sample_queries.sequences.tolist()
        sample = community_model.compute_features(
            sequences, sample_candidates, site, excluded_site_count, masked_taxa[rows]
        )
        target_columns = sample_queries.find_targets(index, sample_candidates.taxa)
        targets = sample.classes[np.arange(len(rows)), target_columns]
        examples.append(RankerExamples(sample.features, sample.initial_logits, targets))
    name = community.RANKER
    weights = initialise_ranker(
        name, community.FEATURE_COUNT, COMMUNITY_HIDDEN_SIZE, 1, trainer.seed
    )
    if not examples:
        return weights
    species_count = int(index.is_barcoded[index.site_counts > 0].sum())
    step_count = int(np.clip(2 * min(len(index.sites), species_count), MIN_STEPS, MAX_STEPS))
    return trainer.fit_ranker(
        name, weights, community.compute_corrections, examples, COMMUNITY_BATCH_SIZE, step_count
    )
