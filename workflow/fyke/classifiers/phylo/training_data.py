"""Training queries and samples with known answers, simulated by masking parts of the reference."""

from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fyke.classifiers.phylo.species_index import Ids, SpeciesIndex
from fyke.core.arrays import Indices, Mask
from fyke.reference.taxonomy import ROOT
from fyke.sequence.batches import to_batch, to_sequences
from fyke.sequence.distance import Texts
from fyke.sequence.noise import Noise, add_noise

# The kinds of query. Its species keeps its barcodes, loses them, or also loses its tip in the
# tree; a decoy is a shuffled barcode.
BARCODED, UNBARCODED, UNLISTED, DECOY = range(4)
# A reference with few taxa of a rank does not show how far others diverge, so those are simulated.
NOVEL_SPECIES, NOVEL_GENUS, NOVEL_FAMILY, NOVEL_ORDER = range(4, 8)
NOVEL_DIVERGENCE = {NOVEL_SPECIES: 0.04, NOVEL_GENUS: 0.1, NOVEL_FAMILY: 0.17, NOVEL_ORDER: 0.28}
MIN_TAXA_PER_RANK, NOVEL_QUERIES_PER_RANK = 8, 150
# By kind, how many ranks of the source leaf's lineage, from species up, are wrong for the query.
WRONG_RANK_COUNTS = np.array([0, 0, 0, 4, 1, 2, 3, 4])

# A round takes one species and draws a query of each kind with probability 1 / interval.
MIN_ROUNDS, MAX_ROUNDS = 600, 6000
ROUND_INTERVALS = {BARCODED: 2, UNBARCODED: 1, UNLISTED: 6, DECOY: 20}
# About a tenth of BARCODED queries then match no record, as in the ASVs of a marine survey.
NEW_HAPLOTYPE_FRACTION, HAPLOTYPE_DIVERGENCE = 0.14, 0.015
# When a small reference repeats a species, its whole genus is masked or its barcode is mutated.
MASKED_GENUS_FRACTION, MAX_REPEAT_DIVERGENCE = 0.3, 0.12
MAX_WEIGHTED_RECORDS = 10  # further records do not make a species more frequent in training
MIN_UNLISTED_FRACTION, DECOY_FRACTION = 0.08, 0.01

BETA_CONCENTRATION = 4  # of the distribution of a sample's unbarcoded fraction
CONTAMINATED_SAMPLE_FRACTION, SUBSAMPLED_SAMPLE_FRACTION = 0.3, 0.2
MAX_EXCLUDED_SITES, MAX_SAMPLE_SIZE = 3, 200
MAX_SAMPLES, SAMPLES_PER_SITE, MAX_SAMPLE_QUERIES = 4000, 20, 50_000
SITES_PER_QUERY_DRAW = 100
QUERY_BATCH_SIZE = 256

# What a query may not use: the start and end of a range of records, and a leaf (-1 for none).
Exclusion = tuple[int, int, int]
NO_EXCLUSION = (0, 0, -1)


class TrainingQueries(NamedTuple):
    sequences: Texts
    exclusions: Ids  # an `Exclusion` per query, of shape (query_count, 3)
    leaves: Ids  # the leaf whose barcode each query was made from
    kinds: Ids

    def has_kind(self, *kinds: int) -> Mask:
        return np.isin(self.kinds, kinds)

    def select_rows(self, rows: NDArray[np.bool_ | np.int64] | slice) -> TrainingQueries:
        return TrainingQueries._make(column[rows] for column in self)

    def split_batches(self) -> list[TrainingQueries]:
        starts = range(0, len(self.sequences), QUERY_BATCH_SIZE)
        return [self.select_rows(slice(start, start + QUERY_BATCH_SIZE)) for start in starts]

    def find_targets(self, index: SpeciesIndex, candidates: Ids) -> Indices:
        """Return, for each query, the column of the lowest correct candidate taxon.

        Parameters
        ----------
        candidates
            Taxa, of shape (query_count, candidate_count). The last column is the root, which is the
            target if no other candidate is correct.
        """
        # From species to order, of shape (4, query_count).
        lineages = np.vstack([index.taxa[self.leaves], index.groups[:, self.leaves]])
        is_wrong = np.arange(len(lineages))[:, None] < WRONG_RANK_COUNTS[self.kinds]
        for rank in range(1, len(lineages)):  # a missing rank repeats the taxon below it
            is_wrong[rank] |= is_wrong[rank - 1] & (lineages[rank] == lineages[rank - 1])
        lineages[is_wrong] = ROOT
        targets = np.full(len(candidates), candidates.shape[1] - 1)
        for taxa in lineages[::-1]:
            is_correct = (candidates == taxa[:, None]) & (candidates != ROOT)
            targets = np.where(is_correct.any(axis=1), is_correct.argmax(axis=1), targets)
        return targets


class TrainingSample(NamedTuple):
    query_rows: Indices
    site: int  # the site that it was drawn from, which the model may not use
    excluded_site_count: int  # nor this many most similar ones, which may be repeat surveys


def generate_training_queries(index: SpeciesIndex, rng: np.random.Generator) -> TrainingQueries:
    """Draw queries of every kind from up to MAX_ROUNDS barcoded species, surveyed ones first."""
    leaves = rng.permutation(np.flatnonzero(index.is_barcoded & index.is_species))
    is_surveyed = index.site_counts > 0
    leaves = leaves[np.argsort(~is_surveyed[leaves], kind="stable")][:MAX_ROUNDS]
    record_offsets = index.record_offsets.tolist()
    rows = []
    for round_index, leaf in enumerate(np.resize(leaves, max(len(leaves), MIN_ROUNDS)).tolist()):
        start, end = record_offsets[leaf : leaf + 2]
        record = int(rng.integers(start, end))
        barcode = index.barcodes[index.record_barcodes[record]]
        is_repeat = round_index >= len(leaves)
        for kind, interval in ROUND_INTERVALS.items():
            # Training samples need a BARCODED query of every surveyed species.
            if rng.random() * interval >= 1 and not (kind == BARCODED and is_surveyed[leaf]):
                continue
            query, exclusion = barcode, (start, end, leaf if kind == UNLISTED else -1)
            if kind == DECOY:
                query, exclusion = "".join(rng.permutation(list(barcode))), NO_EXCLUSION
            elif kind == BARCODED and rng.random() >= NEW_HAPLOTYPE_FRACTION:
                exclusion = NO_EXCLUSION
            elif kind == BARCODED and end - start > 1:
                exclusion = (record, record + 1, -1)
            elif kind == BARCODED:
                query, exclusion = _mutate_barcode(barcode, HAPLOTYPE_DIVERGENCE, rng), NO_EXCLUSION
            elif is_repeat and rng.random() < MASKED_GENUS_FRACTION:
                exclusion = (*_find_genus_records(index, leaf), exclusion[2])
            elif is_repeat:
                query = _mutate_barcode(barcode, MAX_REPEAT_DIVERGENCE * rng.random() ** 3, rng)
            rows.append((query, exclusion, leaf, kind))
    rows += _simulate_novel_taxa(index, leaves, rng)
    sequences, *columns = zip(*rows, strict=True)
    exclusions, source_leaves, kinds = (np.array(column, np.int32) for column in columns)
    return TrainingQueries(np.array(sequences, object), exclusions, source_leaves, kinds)


def _find_genus_records(index: SpeciesIndex, leaf: int) -> tuple[int, int]:
    """Return the range of records of `leaf`'s genus, or of `leaf` if there is no other genus."""
    congeners = np.flatnonzero(index.groups[0] == index.groups[0, leaf])
    start, end = index.record_offsets[[congeners[0], congeners[-1] + 1]]
    if end - start == len(index.record_leaves):
        start, end = index.record_offsets[leaf : leaf + 2]
    return start, end


def _simulate_novel_taxa(
    index: SpeciesIndex, leaves: Indices, rng: np.random.Generator
) -> Iterator[tuple[str, Exclusion, int, int]]:
    """Yield mutated barcodes of `leaves` for each rank with under MIN_TAXA_PER_RANK taxa."""
    for kind, taxon_count in zip(NOVEL_DIVERGENCE, _count_barcoded_taxa(index), strict=True):
        query_count = NOVEL_QUERIES_PER_RANK if taxon_count < MIN_TAXA_PER_RANK else 0
        for leaf in np.resize(leaves, query_count).tolist():
            barcode = index.barcodes[index.record_barcodes[index.record_offsets[leaf]]]
            if (query := _mutate_barcode(barcode, NOVEL_DIVERGENCE[kind], rng)) != barcode:
                yield query, NO_EXCLUSION, leaf, kind


def _count_barcoded_taxa(index: SpeciesIndex) -> list[int]:
    """Count the leaves, genera, families and orders that have a barcode."""
    return [len(np.unique(taxa[index.is_barcoded])) for taxa in (index.taxa, *index.groups)]


def _mutate_barcode(barcode: str, substitution_rate: float, rng: np.random.Generator) -> str:
    return to_sequences(add_noise(to_batch([barcode]), Noise(substitution_rate), rng))[0]


def compute_query_priors(
    index: SpeciesIndex, queries: TrainingQueries, unbarcoded_fraction: float
) -> NDArray[np.float64]:
    """Return the expected frequency of each query in a survey, of shape (query_count,).

    Each kind has a total weight that follows from `unbarcoded_fraction`. Within BARCODED, weight
    is proportional to the square root of the species' record count, because species that are
    sequenced often are also detected often. The result sums to 1.
    """
    # A tree with few species beyond the reference cannot account for the whole fraction.
    listed_fraction = min(
        unbarcoded_fraction * (1 - MIN_UNLISTED_FRACTION), 1 - index.is_barcoded.mean()
    )
    kind_weights = np.array([
        1 - unbarcoded_fraction,
        listed_fraction,
        unbarcoded_fraction - listed_fraction,
        DECOY_FRACTION,
        *(unbarcoded_fraction / (2 + 2 * count) for count in _count_barcoded_taxa(index)),
    ])  # fmt: skip
    record_counts = np.diff(index.record_offsets)[queries.leaves].clip(max=MAX_WEIGHTED_RECORDS)
    weights = np.where(queries.has_kind(BARCODED), record_counts**0.5, 1)
    weights *= kind_weights[queries.kinds] / np.bincount(queries.kinds, weights)[queries.kinds]
    return np.asarray(weights / weights.sum())


def generate_training_samples(
    index: SpeciesIndex,
    queries: TrainingQueries,
    unbarcoded_fraction: float,
    rng: np.random.Generator,
) -> Iterator[TrainingSample]:
    """Yield up to MAX_SAMPLES samples of `queries`, each with two or more distinct sequences."""
    query_count = 0
    sample_count = min(MAX_SAMPLES, SAMPLES_PER_SITE * len(index.sites))
    for sample in islice(_draw_samples(index, queries, unbarcoded_fraction, rng), sample_count):
        # Species that share a barcode are one sequence in a sample.
        _, distinct = np.unique(queries.sequences[sample.query_rows], return_index=True)
        if len(distinct) > 1:
            yield sample._replace(query_rows=sample.query_rows[distinct])
            query_count += len(distinct)
            if query_count >= MAX_SAMPLE_QUERIES:
                return


def _draw_samples(
    index: SpeciesIndex,
    queries: TrainingQueries,
    unbarcoded_fraction: float,
    rng: np.random.Generator,
) -> Iterator[TrainingSample]:
    """Endlessly yield the barcoded species of random sites, some with their barcodes masked.

    The masked fraction varies between samples, so that the model learns to infer it. Some samples
    also get random queries, because eDNA samples contain species that no survey recorded.
    """
    priors = compute_query_priors(index, queries, unbarcoded_fraction)
    observed_fraction = 1 - index.is_barcoded[index.site_leaves].mean()
    mean_fraction = np.clip(observed_fraction, DECOY_FRACTION, unbarcoded_fraction)
    beta_shape = BETA_CONCENTRATION * mean_fraction, BETA_CONCENTRATION * (1 - mean_fraction)
    while True:
        # By kind (BARCODED or UNBARCODED) and leaf, a random query: of the other kind if need be.
        leaf_queries = np.full((2, index.leaf_count), -1)
        shuffled = rng.permutation(np.flatnonzero(queries.has_kind(BARCODED, UNBARCODED)))
        leaf_queries[queries.kinds[shuffled], queries.leaves[shuffled]] = shuffled
        leaf_queries = np.where(leaf_queries < 0, leaf_queries[::-1], leaf_queries)
        for site in rng.permutation(len(index.sites))[:SITES_PER_QUERY_DRAW].tolist():
            leaves = rng.permutation(index.sites[site])[:MAX_SAMPLE_SIZE]
            if rng.random() < SUBSAMPLED_SAMPLE_FRACTION:
                leaves = leaves[: rng.integers(2, len(leaves) + 1)]
            masked_fraction = rng.beta(*beta_shape)
            kinds = np.where(rng.random(len(leaves)) < masked_fraction, UNBARCODED, BARCODED)
            rows = leaf_queries[kinds, leaves]
            rows = rows[rows >= 0]
            if rng.random() < CONTAMINATED_SAMPLE_FRACTION:
                # With the factor 1.2, a sixth of these samples are replaced entirely.
                is_replaced = rng.random(len(rows)) < rng.random() * 1.2
                rows[is_replaced] = rng.choice(len(priors), is_replaced.sum(), p=priors)
            excluded_count = rng.integers(min(MAX_EXCLUDED_SITES, len(index.sites) // 20) + 1)
            yield TrainingSample(rows, site, int(excluded_count))
