"""Trains the embedding model in three parts, each of which extends the arrays of the previous one.

The encoder memorises its training barcodes, so calibration needs a second, *hold-out* encoder,
which is trained without a fifth of the species and predicts the queries of those species.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from fyke.classifiers.model import Arrays
from fyke.classifiers.phylo import training_data
from fyke.classifiers.phylo.edit_costs import BarcodeAligner
from fyke.classifiers.phylo.embedding import calibration
from fyke.classifiers.phylo.embedding.cooccurrence import fit_cooccurrence
from fyke.classifiers.phylo.embedding.encoder import SpeciesPredictor, fit_encoder
from fyke.classifiers.phylo.embedding.model import EmbeddingModel
from fyke.classifiers.phylo.embedding.tree_embedding import fit_tree_embedding
from fyke.classifiers.phylo.ranker import apply_ranker, initialise_ranker
from fyke.classifiers.phylo.species_index import CandidateProbabilities, SpeciesIndex
from fyke.classifiers.phylo.trainer import RankerExamples, Trainer
from fyke.classifiers.phylo.training_data import UNBARCODED, UNLISTED, TrainingQueries
from fyke.core.arrays import Floats, Indices
from fyke.reference.splits import draw_holdout
from fyke.sequence.distance import Texts

HOLDOUT_FRACTION = 0.2
HOLDOUT_PREFIX = "holdout."  # of the hold-out encoder's arrays, which the finished model omits
HOLDOUT_EPOCH_FRACTION = 1 / 3  # the later epochs mostly memorise barcodes
# The calibration rankers take one step per barcoded species, so that they cannot memorise any.
HIDDEN_SIZE, BATCH_SIZE, MIN_STEPS, MAX_STEPS = 16, 192, 300, 1000


def _add_tree_embedding(index: SpeciesIndex, trainer: Trainer, arrays: Arrays) -> Arrays:
    return arrays | {"vectors": fit_tree_embedding(index.tree, index.tips, trainer)}


def _add_encoders(index: SpeciesIndex, trainer: Trainer, arrays: Arrays) -> Arrays:
    vectors, epoch_count = arrays["vectors"], trainer.settings.encoder_epochs
    encoder = fit_encoder("encoder", index, vectors, epoch_count, trainer)
    reduced_index = _hold_out_species(index, trainer.seed)
    holdout_encoder = fit_encoder(
        "holdout", reduced_index, vectors, HOLDOUT_EPOCH_FRACTION * epoch_count, trainer
    )
    return (
        arrays | encoder | {HOLDOUT_PREFIX + key: array for key, array in holdout_encoder.items()}
    )


def _add_cooccurrence_and_calibration(
    index: SpeciesIndex, trainer: Trainer, arrays: Arrays
) -> Arrays:
    holdout_keys = [key for key in arrays if key.startswith(HOLDOUT_PREFIX)]
    holdout_encoder = {key.removeprefix(HOLDOUT_PREFIX): arrays[key] for key in holdout_keys}
    arrays = {key: array for key, array in arrays.items() if key not in holdout_keys}
    if index.sites:
        arrays |= fit_cooccurrence(index, arrays["vectors"], trainer)
    return arrays | _fit_calibration(index, trainer, arrays, holdout_encoder)


PART_TRAINERS = {
    "embedding": _add_tree_embedding,
    "encoder": _add_encoders,
    "cooccurrence": _add_cooccurrence_and_calibration,
}


def _hold_out_species(index: SpeciesIndex, seed: int) -> SpeciesIndex:
    """Remove the records of HOLDOUT_FRACTION of the barcoded species."""
    leaves = np.flatnonzero(index.is_barcoded & index.is_species).tolist()
    held_out = draw_holdout(leaves, HOLDOUT_FRACTION, np.random.default_rng(seed), min_count=0)
    is_kept = ~np.isin(index.record_leaves, held_out)
    kept_barcodes, record_barcodes = np.unique(index.record_barcodes[is_kept], return_inverse=True)
    return replace(
        index,
        barcodes=[index.barcodes[barcode_index] for barcode_index in kept_barcodes],
        record_barcodes=record_barcodes.astype(np.int32),
        record_leaves=index.record_leaves[is_kept],
    )


def _fit_calibration(
    index: SpeciesIndex, trainer: Trainer, arrays: Arrays, holdout_encoder: Arrays
) -> Arrays:
    """Fit the calibration rankers on queries against the reference minus the held-out species."""
    rng, reduced_index = np.random.default_rng(trainer.seed), _hold_out_species(index, trainer.seed)
    queries = training_data.generate_training_queries(index, rng)
    is_held_out = ~reduced_index.is_barcoded[queries.leaves]
    queries = queries.select_rows(is_held_out == queries.has_kind(UNBARCODED, UNLISTED))
    sequences, candidates, identities = _predict_queries(
        queries,
        reduced_index,
        SpeciesPredictor(index, arrays, trainer.device),
        SpeciesPredictor(index, arrays | holdout_encoder, trainer.device),
    )
    model = EmbeddingModel(index, arrays, trainer.settings.device)
    calibrator = calibration.Calibrator(reduced_index, {})

    def make_examples(rows: Indices, is_rescored: bool) -> RankerExamples:
        row_sequences, scored = sequences[rows].tolist(), candidates.select_rows(rows)
        if is_rescored:
            scored = model.rescore_sample(row_sequences, scored)
        levels = calibrator.compute_features(row_sequences, scored, identities[rows], is_rescored)
        targets = queries.select_rows(rows).find_targets(index, levels.taxa)
        return RankerExamples(levels.features, levels.initial_logits, targets)

    def fit_ranker(name: str, examples: list[RankerExamples], priors: Floats | None) -> Arrays:
        sizes = examples[0].features.shape[1], HIDDEN_SIZE, calibration.LEVEL_COUNT
        weights = initialise_ranker(name, *sizes, trainer.seed)
        step_count = int(np.clip(index.is_barcoded.sum(), MIN_STEPS, MAX_STEPS))
        return trainer.fit_ranker(
            name, weights, partial(apply_ranker, name), examples, BATCH_SIZE, step_count, priors
        )

    query_examples = [make_examples(np.arange(len(sequences)), is_rescored=False)]
    unbarcoded_fraction = trainer.settings.unbarcoded_share
    priors = training_data.compute_query_priors(index, queries, unbarcoded_fraction)
    weights = fit_ranker(calibration.QUERY_RANKER, query_examples, priors)
    if index.sites:
        samples = training_data.generate_training_samples(index, queries, unbarcoded_fraction, rng)
        examples = [make_examples(sample.query_rows, is_rescored=True) for sample in samples]
        weights |= fit_ranker(calibration.SAMPLE_RANKER, examples or query_examples, None)
    return weights


def _predict_queries(
    queries: TrainingQueries,
    reduced_index: SpeciesIndex,
    predictor: SpeciesPredictor,
    holdout_predictor: SpeciesPredictor,
) -> tuple[Texts, CandidateProbabilities, Floats]:
    """Return the oriented queries, their candidates and their identities to `reduced_index`."""
    aligner, batches = BarcodeAligner(reduced_index.barcodes), []
    for batch in queries.split_batches():
        sequences, _, _, identities = aligner.align_queries(batch.sequences.tolist())
        full = predictor.predict_candidates(sequences)
        holdout = holdout_predictor.predict_candidates(sequences)
        uses_full = batch.has_kind(training_data.BARCODED, *training_data.NOVEL_DIVERGENCE)[:, None]
        taxa = np.where(uses_full, full.taxa, holdout.taxa)
        probabilities = np.where(uses_full, full.probabilities, holdout.probabilities)
        is_source_species = taxa == reduced_index.taxa[batch.leaves, None]
        probabilities[batch.has_kind(UNLISTED)[:, None] & is_source_species] = 0
        probabilities /= probabilities.sum(axis=1, keepdims=True)
        batches.append((np.array(sequences, object), taxa, probabilities, identities))
    oriented, taxa, probabilities, identities = map(np.concatenate, zip(*batches, strict=True))
    return oriented, CandidateProbabilities(taxa, probabilities), identities
