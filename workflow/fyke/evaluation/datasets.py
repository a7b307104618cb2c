"""Splits a reference into the training set and the queries of one trial."""

import copy
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fyke.classifiers.auxiliary import AuxiliaryData
from fyke.classifiers.neural.augmentation import make_read_windows
from fyke.core.arrays import Indices
from fyke.core.errors import UsageError
from fyke.core.ranks import MAIN_RANKS
from fyke.reference.barcodes import Reference
from fyke.reference.splits import (
    draw_holdout,
    draw_holdout_barcodes,
    group_barcodes_by_species,
    select_records,
    split_fold,
    split_reference,
)
from fyke.reference.taxonomy import ROOT, Taxonomy
from fyke.sequence.batches import get_row_lengths, remove_gaps, to_batch, to_sequences
from fyke.sequence.noise import TEST_NOISE, Noise, add_noise

# With fewer held-out barcodes than this, each is repeated and gets independent noise.
MIN_ACCURACY_QUERIES, MIN_FOLD_QUERIES = 2000, 500

NOVELTY_SUBSTITUTION_RATES = (0.0, 0.02)
MIN_COMMON_SPECIES_RECORDS = 15
UNKNOWN_FRACTION = 0.2  # of the species, where too many are rare for rarity to select them
MIN_GROUP_SPECIES = 5
MAX_GROUP_COUNT = 20
MAX_NOVELTY_QUERIES = 2000  # of known species, and as many of unknown ones
MIN_FRAGMENT_COVERAGE = 0.5  # a record that covers less of the fragment is dropped

type Lineages = NDArray[np.object_]


class RankMapping(NamedTuple):
    """What is needed to score predictions at one rank."""

    truth: Lineages  # shape (query_count,): the true taxon, or an empty string
    ancestors: NDArray[np.int32]  # shape (node_count,): each model node's taxon at the rank


@dataclass(frozen=True)
class Dataset:
    """The training set and the queries of a trial.

    Attributes
    ----------
    training, queries
        Records with the same taxonomy.
    noise_levels
        Every query is classified once at each of these levels.
    rng
        The source of that noise.
    ranks
        The ranks at which predictions are scored.
    samples
        Of shape (query_count,): each query's sample index, where queries form communities.
    auxiliary_data
        What to train with in place of the user's tree and communities, where sites are held out.
    """

    training: Reference
    queries: Reference
    noise_levels: Sequence[Noise]
    rng: np.random.Generator
    ranks: Sequence[str] = ("species",)
    samples: Indices | None = None
    auxiliary_data: AuxiliaryData | None = None

    def describe_queries(self) -> pd.DataFrame:
        """Return the outcome columns `noise`, `species` and `known` of `draw_noisy_queries`."""
        species_ids = np.tile(get_species_ids(self.queries), len(self.noise_levels))
        columns = {
            "noise": np.arange(len(self.noise_levels)).repeat(len(self.queries.ids)),
            "species": get_lineages(self.queries.taxonomy, species_ids),
            "known": np.isin(species_ids, get_species_ids(self.training)),
        }
        return pd.DataFrame(columns)

    def draw_noisy_queries(self, raw_reads: bool = False) -> list[str]:
        """Return all queries at the first noise level, then all at the second, and so on.

        With `raw_reads`, the queries are first turned into windows of simulated reads.
        """
        rng, batch = copy.deepcopy(self.rng), to_batch(self.queries.sequences)
        if raw_reads:
            batch = make_read_windows(batch, self.queries.primers, rng)
        batches = (add_noise(batch, noise, rng) for noise in self.noise_levels)
        return [*chain.from_iterable(map(to_sequences, batches))]

    def map_ranks(self, model_taxonomy: Taxonomy) -> dict[str, RankMapping]:
        """Return the mapping of each scored rank, for a model that has `model_taxonomy`."""
        taxonomy, taxa = self.queries.taxonomy, self.queries.taxa
        return {
            rank: RankMapping(
                get_lineages(taxonomy, taxonomy.get_ancestors_at_rank(rank)[taxa]),
                model_taxonomy.get_ancestors_at_rank(rank),
            )
            for rank in self.ranks
        }


def get_species_ids(reference: Reference) -> Indices:
    """Return each record's species node, or ROOT if it is not identified to species."""
    return reference.taxonomy.get_ancestors_at_rank("species")[reference.taxa].astype(np.int64)


def get_lineages(taxonomy: Taxonomy, nodes: NDArray[np.integer]) -> Lineages:
    """Return the lineage of each of `nodes`. That of ROOT is an empty string."""
    return np.array([taxonomy.format_lineage(node) for node in nodes.tolist()], object)


def make_accuracy_dataset(reference: Reference, hold_out: bool, seed: int) -> Dataset:
    """Query held-out barcodes or, without `hold_out`, each barcode of the training set."""
    rng = np.random.default_rng(seed)
    if hold_out:
        training, queries = split_reference(reference, rng)
    else:
        barcodes = chain.from_iterable(group_barcodes_by_species(reference))
        training, queries = reference, select_records(reference, [copies[0] for copies in barcodes])
    ranks = [rank for rank in MAIN_RANKS if rank in reference.taxonomy.ranks]
    return Dataset(training, _repeat_records(queries, MIN_ACCURACY_QUERIES), TEST_NOISE, rng, ranks)


def make_fold_dataset(reference: Reference, fold: int, fold_count: int, seed: int) -> Dataset:
    """Query the barcodes of one cross-validation fold."""
    training, held_out = split_fold(reference, fold, fold_count, seed)
    queries = _repeat_records(held_out, MIN_FOLD_QUERIES)
    return Dataset(training, queries, TEST_NOISE, np.random.default_rng(seed))


def _repeat_records(reference: Reference, min_count: int) -> Reference:
    record_count = len(reference.ids)
    return select_records(reference, [*range(record_count)] * math.ceil(min_count / record_count))


def make_novelty_dataset(reference: Reference, halve_training: bool, seed: int) -> Dataset:
    """Query held-out barcodes of known species, followed by the records of unknown species.

    The unknown species are the rare ones, or else a random UNKNOWN_FRACTION. All copies of a
    held-out barcode are queries, so both kinds of query are weighted by their record counts.

    Parameters
    ----------
    reference
        Records that are all identified to species, as from `select_clade`.
    halve_training
        Train on a random half of each species' remaining records. The queries stay the same.
    """
    rng, species_ids = np.random.default_rng(seed), get_species_ids(reference)
    unknown_species = find_rare_species(species_ids) or draw_holdout(
        np.unique(species_ids).tolist(), UNKNOWN_FRACTION, rng
    )
    is_unknown = np.isin(species_ids, unknown_species)
    is_held_out = np.zeros(len(species_ids), bool)
    is_held_out[[*chain.from_iterable(draw_holdout_barcodes(reference, rng))]] = True
    query_records: list[int] = []
    for is_query in (is_held_out & ~is_unknown, is_unknown):
        query_records += sorted(rng.permutation(np.flatnonzero(is_query))[:MAX_NOVELTY_QUERIES])

    training_records = np.flatnonzero(~is_held_out & ~is_unknown)
    if halve_training:
        shuffled = pd.Series(species_ids).iloc[rng.permutation(training_records)]
        index_in_species = shuffled.groupby(shuffled).cumcount()
        training_records = np.sort(shuffled.index[index_in_species % 2 == 0])
    return Dataset(
        select_records(reference, training_records.tolist()),
        select_records(reference, query_records),
        [Noise(rate) for rate in NOVELTY_SUBSTITUTION_RATES],
        np.random.default_rng([seed, *b"noise"]),
    )


def find_rare_species(species_ids: Indices) -> list[int]:
    """Return the species that occur under MIN_COMMON_SPECIES_RECORDS times in `species_ids`.

    The result is empty if removing them would leave under MIN_GROUP_SPECIES species, or no more
    than half of the records.
    """
    species, record_counts = np.unique(species_ids, return_counts=True)
    is_common = record_counts >= MIN_COMMON_SPECIES_RECORDS
    common_counts = record_counts[is_common]
    if len(common_counts) < MIN_GROUP_SPECIES or common_counts.sum() <= len(species_ids) / 2:
        return []
    return [int(node) for node in species[~is_common]]


def find_groups(reference: Reference, rank: str | None) -> list[int]:
    """Return the MAX_GROUP_COUNT most species-rich taxa of `rank`, or without a rank the root.

    Only taxa with MIN_GROUP_SPECIES species or more are returned.
    """
    species = np.setdiff1d(get_species_ids(reference), [ROOT])
    if rank is None:
        return [ROOT] if len(species) >= MIN_GROUP_SPECIES else []
    groups = reference.taxonomy.get_ancestors_at_rank(rank.lower())[species]
    species_counts = np.bincount(groups[groups != ROOT], minlength=1)
    if species_counts.max() < MIN_GROUP_SPECIES:
        raise UsageError(f"--groups: no {rank} of the reference has {MIN_GROUP_SPECIES} species.")
    richest = np.argsort(-species_counts, kind="stable")[:MAX_GROUP_COUNT]
    return sorted(richest[species_counts[richest] >= MIN_GROUP_SPECIES].tolist())


def select_clade(reference: Reference, clade: int = ROOT) -> Reference:
    """Return the records of the species within `clade`, sorted by species and sequence."""
    species_ids, clade_end = get_species_ids(reference), reference.taxonomy.clade_ends[clade]
    is_selected = (species_ids != ROOT) & (clade <= species_ids) & (species_ids < clade_end)
    records = np.flatnonzero(is_selected).tolist()
    records.sort(key=lambda record: (species_ids[record], reference.sequences[record]))
    return select_records(reference, records)


def cut_fragments(reference: Reference, length: int) -> Reference:
    """Cut the same `length` alignment columns, from the middle of the marker, out of each record.

    Records that cover under MIN_FRAGMENT_COVERAGE of those columns are dropped.
    """
    # Imported here so that planning does not load numba.
    from fyke.sequence.overlap import TargetRanges, align_nearest

    batch, count = to_batch(reference.sequences), len(reference.sequences)
    lengths = get_row_lengths(batch)
    # The record at the 90th percentile of length spans the marker, and is no outlier.
    template = np.argsort(lengths, kind="stable")[count * 9 // 10]
    ranges = TargetRanges(np.arange(count), np.zeros(count, np.int64), np.ones(count, np.int64))
    aligned = align_nearest(batch, batch[[template]], ranges).aligned_bases
    aligned = np.where(aligned.any(axis=1, keepdims=True), aligned, batch)
    start = max(min(lengths[template] // 2, lengths[template] - length), 0)
    fragments = to_sequences(remove_gaps(aligned[:, start : start + length]))
    min_length = MIN_FRAGMENT_COVERAGE * length
    records = [record for record, fragment in enumerate(fragments) if len(fragment) >= min_length]
    return select_records(replace(reference, sequences=fragments, primers=()), records)
