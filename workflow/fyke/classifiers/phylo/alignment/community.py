"""Rescores a query by the surveyed sites that are most similar to the rest of its sample.

The *similarity* of a site to a query's sample is the sum, over the site's species, of the highest
probability that another query gives to that species, divided by the square root of the site's
species count. A species' *local frequency* is its mean presence over the sites, weighted by
(similarity / maximum similarity) ** exponent, for each of SIMILARITY_EXPONENTS.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from rapidfuzz.distance import Levenshtein
from rapidfuzz.process import cdist

from fyke.classifiers.model import Arrays
from fyke.classifiers.phylo.ranker import MASKED_LOGIT, apply_ranker, softmax
from fyke.classifiers.phylo.species_index import CandidateProbabilities, Floats32, Ids, SpeciesIndex
from fyke.core.arrays import Floats, Indices, Mask, compute_offsets
from fyke.core.compiled import allocating_kernel
from fyke.reference.taxonomy import ROOT

RANKER = "community"
MAX_SHORTLIST_SIZE = 24  # the remaining taxa are one class, and keep their ratios within it
SIMILARITY_EXPONENTS = (32, 8, 2)
EXPONENT_COUNT = len(SIMILARITY_EXPONENTS)
MIN_RELATIVE_SIMILARITY = 0.15  # less similar sites get no weight
MIN_PRESENCE_PROBABILITY = 0.01  # lower probabilities are no evidence that a species is present
PSEUDO_FREQUENCY = 0.002  # added to the frequency of every species
MAX_INTRASPECIFIC_DISTANCE = 0.06  # in edits per base
FEATURE_COUNT = 18 + 2 * EXPONENT_COUNT
EPSILON = 1e-12


class CandidateFeatures(NamedTuple):
    """The classes of one sample's queries: the shortlisted taxa, all other taxa, and the root.

    Attributes
    ----------
    classes
        The class of each candidate, of shape (query_count, candidate_count).
    probabilities, initial_logits
        Of shape (query_count, class_count). The probabilities are those before rescoring.
    features
        Of shape (query_count, class_count, FEATURE_COUNT).
    """

    classes: Indices
    probabilities: Floats
    initial_logits: Floats32
    features: Floats32


class PresenceMatrix(NamedTuple):
    """The site-by-species matrix in compressed form, by row and by column, for the kernels."""

    site_offsets: Ids
    site_species: Ids  # numbered from 0 over the surveyed species only
    species_offsets: Indices
    species_sites: Ids


class CommunityModel:
    def __init__(self, index: SpeciesIndex) -> None:
        surveyed_leaves, site_species = np.unique(index.site_leaves, return_inverse=True)
        site_sizes, site_counts = np.diff(index.site_offsets), index.site_counts[surveyed_leaves]
        sites = np.repeat(np.arange(len(site_sizes), dtype=np.int32), site_sizes)
        self.presence = PresenceMatrix(
            index.site_offsets,
            site_species.astype(np.int32),
            compute_offsets(site_counts),
            sites[site_species.argsort(kind="stable")],
        )
        # The following are indexed by taxon. A taxon that is not surveyed has the id -1.
        self.surveyed_ids = np.full(len(index.taxonomy), -1, np.int32)
        self.surveyed_ids[index.taxa[surveyed_leaves]] = np.arange(len(surveyed_leaves))
        self.global_frequencies = np.append(site_counts / len(site_sizes), 0)[self.surveyed_ids]
        self.is_species = index.is_species_taxon
        self.is_barcoded = index.mark_species_taxa(index.is_barcoded)

    def rescore_sample(
        self, sequences: Sequence[str], candidates: CandidateProbabilities, weights: Arrays
    ) -> CandidateProbabilities:
        """Scale each candidate by the ratio of its class's new probability to its old one."""
        sample = self.compute_features(sequences, candidates)
        rescored = softmax(sample.initial_logits + compute_corrections(weights, sample.features))
        class_factors = rescored / sample.probabilities.clip(min=EPSILON**2)
        factors = np.take_along_axis(class_factors, sample.classes, 1)
        return CandidateProbabilities(candidates.taxa, candidates.probabilities * factors)

    def compute_features(
        self,
        sequences: Sequence[str],
        candidates: CandidateProbabilities,
        excluded_site: int = -1,
        excluded_site_count: int = 0,
        masked_taxa: Ids | int = ROOT,
    ) -> CandidateFeatures:
        """Shortlist the candidates of the queries of one sample, and compute their features.

        Parameters
        ----------
        excluded_site, excluded_site_count
            In training: a site to ignore, and how many of the most similar others to ignore.
        masked_taxa
            In training: for each query, a species to treat as unbarcoded, or the root.
        """
        taxa, probabilities = candidates
        frequencies, similarity_features = _compute_local_frequencies(
            self.presence,
            self.surveyed_ids[taxa],
            probabilities,
            excluded_site,
            excluded_site_count,
        )
        mean_frequencies = frequencies[..., 1:].mean(axis=2)  # of the two lower exponents

        scores = np.where(taxa == ROOT, 0, probabilities * (mean_frequencies + PSEUDO_FREQUENCY))
        rows = np.arange(len(taxa))[:, None]
        shortlist = rows, np.argsort(-scores, axis=1, kind="stable")[:, :MAX_SHORTLIST_SIZE]
        shortlisted_taxa = taxa[shortlist]
        shortlist_size = shortlisted_taxa.shape[1]
        classes = np.full(taxa.shape, shortlist_size)
        classes[shortlist] = np.arange(shortlist_size)
        classes[taxa == ROOT] = shortlist_size + 1
        class_probabilities = np.zeros((len(taxa), shortlist_size + 2))
        np.add.at(class_probabilities, (rows, classes), probabilities)

        # The initial logits follow Bayes' rule, with the local frequency as the prior.
        log_probabilities = np.log(class_probabilities + EPSILON)
        logits = log_probabilities.copy()
        logits[:, :shortlist_size] += np.log1p(mean_frequencies[shortlist] / PSEUDO_FREQUENCY)
        max_logits = logits.max(axis=1)

        is_barcoded = self.is_barcoded[taxa] & (taxa != np.reshape(masked_taxa, (-1, 1)))
        sample_features = _compute_sample_features(
            probabilities * is_barcoded, mean_frequencies, max_logits
        )
        species_probabilities = softmax(logits)[:, :-2] * self.is_species[shortlisted_taxa]
        competition = _compute_competition(sequences, shortlisted_taxa, species_probabilities)

        features = np.zeros((*logits.shape, FEATURE_COUNT), np.float32)
        taxon_block, class_block, query_block, competition_block = np.split(
            features, [EXPONENT_COUNT + 4, EXPONENT_COUNT + 8, FEATURE_COUNT - 2], axis=2
        )
        taxon_block[:, :shortlist_size] = np.dstack([
            np.log1p(frequencies[shortlist] / PSEUDO_FREQUENCY) / 3,
            np.log1p(self.global_frequencies[shortlisted_taxa] / PSEUDO_FREQUENCY * 4) / 3,
            self.surveyed_ids[shortlisted_taxa] >= 0,
            is_barcoded[shortlist],
            self.is_species[shortlisted_taxa],
        ])  # fmt: skip
        class_block[:, shortlist_size:, :2] = np.eye(2)  # one-hot: all other taxa, and the root
        class_block[..., 2] = log_probabilities / 4
        class_block[..., 3] = (logits - max_logits[:, None]).clip(min=-16) / 4
        query_block[:] = np.hstack([sample_features, similarity_features])[:, None]
        competition_block[:, :shortlist_size, 0] = 2 * competition
        competition_block[:, :shortlist_size, 1] = np.log(1.01 - competition) / 2
        logits[class_probabilities == 0] = MASKED_LOGIT
        return CandidateFeatures(classes, class_probabilities, logits.astype(np.float32), features)


def compute_corrections(weights: Mapping[str, Any], features: Any) -> Any:
    """Return the logit correction of each class, as an array or a tensor."""
    return apply_ranker(RANKER, weights, features)[..., 0]


def _compute_sample_features(barcoded: Floats, frequencies: Floats32, max_logits: Floats) -> Floats:
    """Describe how well similar sites explain the other queries, in shape (query_count, 7).

    Parameters
    ----------
    barcoded, frequencies
        Each candidate's probability if it is a barcoded species (else 0) and its local frequency,
        of shape (query_count, candidate_count).
    """
    query_count = len(barcoded)
    explained = barcoded * frequencies / (frequencies + 10 * PSEUDO_FREQUENCY)
    # The expected numbers of other queries that are barcoded, and that are also locally frequent.
    barcoded_counts = barcoded.sum() - barcoded.sum(axis=1)
    explained_counts = explained.sum() - explained.sum(axis=1)
    explained_fractions = (explained_counts + 0.5) / (barcoded_counts + 1)
    return np.column_stack([
        barcoded.sum(axis=1),
        max_logits / 4,
        np.full(query_count, np.log(query_count) / 3),
        np.log1p(barcoded_counts) / 3,
        np.log((query_count - barcoded_counts) / (barcoded_counts + 3)),
        explained_fractions * 2,
        np.log(explained_fractions),
    ])  # fmt: skip


def _compute_competition(sequences: Sequence[str], taxa: Ids, probabilities: Floats) -> Floats:
    """Return, for each of `taxa`, its highest probability under a query of another species.

    Two queries are of different species if their distance exceeds MAX_INTRASPECIFIC_DISTANCE.
    `taxa`, `probabilities` and the result have the shape (query_count, shortlist_size).
    """
    distances = cdist(sequences, sequences, scorer=Levenshtein.normalized_distance)
    taxon_order = taxa.ravel().argsort(kind="stable")
    return _find_competitor_maxima(
        distances > MAX_INTRASPECIFIC_DISTANCE, taxon_order, taxa.ravel(), probabilities
    )


@allocating_kernel
def _find_competitor_maxima(
    is_other_species: Mask, taxon_order: Indices, flat_taxa: Ids, probabilities: Floats
) -> Floats:
    column_count, flat_probabilities = probabilities.shape[1], probabilities.ravel()
    maxima, start = np.zeros(len(flat_taxa)), 0
    for end in range(1, len(taxon_order) + 1):
        if end == len(taxon_order) or flat_taxa[taxon_order[end]] != flat_taxa[taxon_order[start]]:
            for competitor in taxon_order[start:end]:  # the entries of one taxon
                if flat_probabilities[competitor] >= MIN_PRESENCE_PROBABILITY:
                    for entry in taxon_order[start:end]:
                        if is_other_species[competitor // column_count, entry // column_count]:
                            maxima[entry] = max(maxima[entry], flat_probabilities[competitor])
            start = end
    return maxima.reshape(probabilities.shape)


@allocating_kernel
def _compute_local_frequencies(
    presence: PresenceMatrix,
    surveyed_ids: Ids,
    probabilities: Floats,
    excluded_site: int,
    excluded_site_count: int,
) -> tuple[Floats32, Floats32]:
    """Compute each candidate's local frequency, leaving its own query out of the similarities.

    Parameters
    ----------
    surveyed_ids, probabilities
        Each candidate's species in `presence` (or -1) and its probability, of shape
        (query_count, candidate_count).

    Returns
    -------
    frequencies
        Of shape (query_count, candidate_count, EXPONENT_COUNT); 0 where no site is similar.
    similarity_features
        Of shape (query_count, 1 + EXPONENT_COUNT): twice the highest cosine similarity of a site,
        then a third of the logarithm of the total site weight under each exponent.
    """
    site_offsets, species_count = presence.site_offsets, len(presence.species_offsets) - 1
    # Each species' two highest probabilities. The second applies if the first's query is left out.
    highest, second_highest = np.zeros(species_count), np.zeros(species_count)
    for species, probability in zip(surveyed_ids.ravel(), probabilities.ravel()):  # noqa: B905
        if species >= 0 and probability >= MIN_PRESENCE_PROBABILITY:
            second_highest[species] = max(
                second_highest[species], min(highest[species], probability)
            )
            highest[species] = max(highest[species], probability)
    overlaps = np.zeros(len(site_offsets) - 1)
    for present_species in range(species_count):
        if highest[present_species]:
            _add_to_sites(presence, present_species, highest[present_species], overlaps)
    inverse_site_norms = np.diff(site_offsets) ** -0.5
    frequencies = np.zeros((*surveyed_ids.shape, EXPONENT_COUNT), np.float32)
    similarity_features = np.zeros((len(surveyed_ids), 1 + EXPONENT_COUNT), np.float32)
    for query in range(len(surveyed_ids)):
        similarities, richness = overlaps.copy(), highest.sum()
        for column, species in enumerate(surveyed_ids[query]):
            if species >= 0 and probabilities[query, column] == highest[species] > 0:
                change = second_highest[species] - highest[species]
                _add_to_sites(presence, species, change, similarities)
                richness += change
        similarities *= inverse_site_norms
        if excluded_site >= 0:
            similarities[excluded_site] = 0
        for _ in range(excluded_site_count):
            similarities[similarities.argmax()] = 0
        max_similarity = similarities.max()
        if max_similarity < 1e-6:
            continue
        species_weights = np.zeros((species_count, EXPONENT_COUNT), np.float32)
        total_weights = np.zeros(EXPONENT_COUNT, np.float32)
        site_weights = np.empty(EXPONENT_COUNT, np.float32)
        for site in np.flatnonzero(similarities > MIN_RELATIVE_SIMILARITY * max_similarity):
            relative_similarity = similarities[site] / max_similarity
            for scale in range(EXPONENT_COUNT):
                site_weights[scale] = relative_similarity ** SIMILARITY_EXPONENTS[scale] + EPSILON
                total_weights[scale] += site_weights[scale]
            for species in presence.site_species[site_offsets[site] : site_offsets[site + 1]]:
                for scale in range(EXPONENT_COUNT):
                    species_weights[species, scale] += site_weights[scale]
        similarity_features[query, 0] = 2 * max_similarity / richness**0.5
        similarity_features[query, 1:] = np.log(total_weights) / 3
        for column, species in enumerate(surveyed_ids[query]):
            if species >= 0:
                for scale in range(EXPONENT_COUNT):
                    weight = species_weights[species, scale]
                    frequencies[query, column, scale] = weight / total_weights[scale]
    return frequencies, similarity_features


@allocating_kernel
def _add_to_sites(presence: PresenceMatrix, species: int, amount: float, totals: Floats) -> None:
    for entry in range(presence.species_offsets[species], presence.species_offsets[species + 1]):
        totals[presence.species_sites[entry]] += amount
