"""Builds a training set by classifying a reference's own records with parts of it left out."""

from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fyke.classifiers.posterior.hypotheses import Exclusions, Hypotheses, build_hypotheses
from fyke.classifiers.posterior.neighbours import NeighbourSearch
from fyke.classifiers.posterior.reference import PosteriorReference
from fyke.classifiers.posterior.regression import TrainingSet
from fyke.classifiers.posterior.settings import PosteriorSettings
from fyke.core.arrays import Floats, Indices, expand_ranges, find_unique_pairs
from fyke.reference.taxonomy import ROOT
from fyke.sequence.distance import get_lengths

UNREFERENCED_RANGE = (0.15, 0.4)  # the limits of `unreferenced: auto`
# A reference with one record per haplotype cannot show how often a query is a known haplotype. The
# rate is then the fraction of species with a single record, limited to this range.
KNOWN_HAPLOTYPE_RANGE = (0.7, 0.95)
# From this fraction of records with a duplicate, leave-one-out trials alone give that rate.
SUFFICIENT_DUPLICATE_FRACTION = 0.5
# Fractions of the unreferenced queries: those whose whole clade is left out, and reversed barcodes.
NOVEL_CLADE_FRACTION, DECOY_FRACTION = 0.05, 0.02
NOVEL_CLADE_STEP, DECOY_STEP = 4, 20  # every so many sampled records get such a trial
NOVEL_CLADE_RANKS = ("genus", "family", "order", "class", "phylum")
TRIAL_BATCH_SIZE = 512  # so that the arrays of a batch stay in the CPU cache


class _Trials(NamedTuple):
    """Leave-out trials. Each array has the shape (trial_count,)."""

    entries: Indices  # whose barcode is the query
    excluded_clades: Indices
    excluded_entries: Indices
    is_decoy: Indices  # 1 if the barcode is reversed, so that it belongs to no taxon
    weights: Floats  # they sum to 1


def build_training_sets(
    reference: PosteriorReference, settings: PosteriorSettings, seed: int, threads: int
) -> list[TrainingSet]:
    """Draw leave-out trials, and return their hypotheses and correct answers in batches."""
    trials = _plan_trials(reference, settings, np.random.default_rng(seed))
    # Trials with the same query share one search.
    barcodes, is_decoy, trial_queries = find_unique_pairs(
        reference.barcode_indices[trials.entries], trials.is_decoy
    )
    sequences = [
        reference.sequences[barcode][:: -1 if decoy else 1]
        for barcode, decoy in zip(barcodes.tolist(), is_decoy.tolist(), strict=True)
    ]
    neighbours = NeighbourSearch(reference).find_neighbours(sequences, threads)
    offsets = np.searchsorted(neighbours.query_indices, np.arange(len(sequences) + 1))
    query_lengths = get_lengths(sequences)
    true_taxa = np.where(trials.is_decoy, ROOT, reference.taxon_ids[trials.entries])

    def build_batch(start: int) -> TrainingSet:
        batch = slice(start, start + TRIAL_BATCH_SIZE)
        queries = trial_queries[batch]
        trial_indices, rows = expand_ranges(offsets[queries], offsets[queries + 1])
        ranks = build_hypotheses(
            reference,
            neighbours.take(rows)._replace(query_indices=trial_indices),
            query_lengths[queries],
            Exclusions(trials.excluded_clades[batch], trials.excluded_entries[batch]),
        )
        is_correct = _mark_correct_hypotheses(reference, ranks, true_taxa[batch])
        groups = [rank.alternatives for rank in ranks]
        return TrainingSet(groups, is_correct, trials.weights[batch] * len(sequences))

    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(build_batch, range(0, len(true_taxa), TRIAL_BATCH_SIZE)))


def _mark_correct_hypotheses(
    reference: PosteriorReference, ranks: list[Hypotheses], true_taxa: Indices
) -> list[NDArray[np.bool_]]:
    """Mark each query's lowest hypothesis that contains its true taxon."""
    is_answered, is_correct = np.zeros(len(true_taxa), bool), []
    for rank, ancestors in zip(ranks, reference.ancestors.values(), strict=True):
        queries = rank.query_indices
        is_correct.append((rank.nodes == ancestors[true_taxa[queries]]) & ~is_answered[queries])
        is_answered[queries[is_correct[-1]]] = True
    return is_correct


def _plan_trials(
    reference: PosteriorReference, settings: PosteriorSettings, rng: np.random.Generator
) -> _Trials:
    """Draw trials of each kind, weighted by the fraction of real queries expected to be of it."""

    def balance_species(entries: Indices) -> Floats:
        """Return weights that sum to 1, with the same total for each species."""
        taxa = reference.taxon_ids[entries]
        _, species, counts = np.unique(taxa, return_inverse=True, return_counts=True)
        return np.asarray(1 / (counts[species] * len(counts)))

    def make_trials(
        entries: Indices,
        fraction: float,
        excluded_clades: Indices | int = ROOT,
        excluded_entries: Indices | int = -1,
        is_decoy: int = 0,
    ) -> _Trials:
        columns = np.broadcast_arrays(entries, excluded_clades, excluded_entries, is_decoy)
        return _Trials._make([*columns, fraction * balance_species(entries)])

    records = _shuffle_records(reference, rng)
    is_singleton = reference.clade_record_counts[reference.taxon_ids[records]] == 1
    sampled, replicated = records[: settings.trials], records[~is_singleton][: settings.trials]
    unreferenced = settings.unreferenced
    if unreferenced == "auto":  # the Good-Turing estimate of the unseen fraction (Good 1953)
        unreferenced = float(is_singleton.mean().clip(*UNREFERENCED_RANGE))
    intact = 1.0  # the fraction of referenced species' trials in which nothing is left out
    if len(replicated):
        duplicate_fraction = balance_species(replicated) @ (reference.record_counts[replicated] > 1)
        singleton_fraction = balance_species(sampled) @ is_singleton[: len(sampled)]
        intact = np.clip(singleton_fraction, *KNOWN_HAPLOTYPE_RANGE)
        intact *= max(1 - duplicate_fraction / SUFFICIENT_DUPLICATE_FRACTION, 0)

    novel = sampled[::NOVEL_CLADE_STEP]
    lineages = np.array(
        [reference.ancestors[rank][reference.taxon_ids[novel]] for rank in NOVEL_CLADE_RANKS]
    )
    random_ranks = (rng.random(lineages.shape) * (lineages != ROOT)).argmax(axis=0)
    clades = lineages[random_ranks, np.arange(len(novel))]
    novel, clades = novel[clades != ROOT], clades[clades != ROOT]
    novel_species_fraction = unreferenced * (1 - NOVEL_CLADE_FRACTION - DECOY_FRACTION)
    kinds = [
        make_trials(sampled if intact else sampled[:0], (1 - unreferenced) * intact),
        make_trials(replicated, (1 - unreferenced) * (1 - intact), excluded_entries=replicated),
        make_trials(sampled, novel_species_fraction, reference.taxon_ids[sampled]),
        make_trials(novel, unreferenced * NOVEL_CLADE_FRACTION, clades),
        make_trials(sampled[::DECOY_STEP], unreferenced * DECOY_FRACTION, is_decoy=1),
    ]
    return _Trials._make(map(np.concatenate, zip(*kinds, strict=True)))


def _shuffle_records(reference: PosteriorReference, rng: np.random.Generator) -> Indices:
    """Return the entry of each record of a species, with every species once before any twice."""
    entries = np.repeat(np.arange(len(reference.taxon_ids)), reference.record_counts)
    entries = entries[reference.ancestors["species"][reference.taxon_ids[entries]] != ROOT]
    species = rng.permutation(len(reference.taxonomy))[reference.taxon_ids[entries]]
    order = np.lexsort((rng.random(len(entries)), species))
    index_in_species = np.arange(len(entries)) - np.searchsorted(species[order], species[order])
    return np.asarray(entries[order[np.argsort(index_in_species, kind="stable")]])
