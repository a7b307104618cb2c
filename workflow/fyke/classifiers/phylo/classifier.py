"""Turns the candidate probabilities of either model into `Predictions`, per query or per sample."""

import math
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from functools import cached_property
from typing import Protocol

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from fyke.classifiers.model import SampleOccurrences
from fyke.classifiers.phylo.edit_costs import BarcodeAligner
from fyke.classifiers.phylo.embedding.calibration import Calibrator
from fyke.classifiers.phylo.species_index import CandidateProbabilities, SpeciesIndex
from fyke.classifiers.predictions import Predictions, list_candidates
from fyke.core.arrays import Floats, Indices, Mask, compute_offsets, expand_ranges, find_run_starts
from fyke.reference.taxonomy import ROOT
from fyke.sequence.alphabet import reverse_complement

MAX_BATCH_SIZE, MAX_BATCH_PAIRS = 128, 4_000_000  # in queries, and in query-barcode pairs
# Lower probabilities are dropped. Rescoring can raise a surveyed species by orders of magnitude.
MIN_PROBABILITY, MIN_SURVEYED_PROBABILITY = 5e-5, 1e-8
NOVEL_IDENTITY = 0.95  # a query below it is novel, even if a poorly trained model disagrees
MAX_SAMPLE_SIZE = 2000  # in sequences; a larger sample is rescored in interleaved batches


class CandidateModel(Protocol):
    def configure_backend(self) -> AbstractContextManager[None]:
        """Return the context in which `predict_candidates` must run."""
        ...

    def predict_candidates(
        self, sequences: Sequence[str], edit_costs: NDArray[np.uint16]
    ) -> CandidateProbabilities:
        """Score oriented queries independently, given their edit costs to every barcode."""
        ...

    def rescore_sample(
        self, sequences: Sequence[str], candidates: CandidateProbabilities
    ) -> CandidateProbabilities:
        """Return new probabilities of the same taxa, for the two or more queries of one sample."""
        ...


class PhyloClassifier:
    """Classifies with `model`, and applies `calibrator` to the probabilities if it is given.

    The predictions have two columns that only rescoring reads: `is_reversed` per query and, with
    `calibrator`, the model's own probabilities as `uncalibrated`.
    """

    def __init__(
        self, index: SpeciesIndex, model: CandidateModel, calibrator: Calibrator | None = None
    ) -> None:
        self.index, self.model, self.calibrator = index, model, calibrator
        self.is_barcoded_taxon = index.mark_species_taxa(index.is_barcoded)
        self.is_surveyed_taxon = index.mark_species_taxa(index.site_counts > 0)

    @cached_property
    def aligner(self) -> BarcodeAligner:
        return BarcodeAligner(self.index.barcodes)

    def get_barcodes(self) -> Sequence[str]:
        return self.index.barcodes

    def predict_proba(self, sequences: Sequence[str], threads: int) -> Predictions:
        size = int(np.clip(MAX_BATCH_PAIRS // len(self.index.barcodes), 1, MAX_BATCH_SIZE))
        batches = [sequences[start : start + size] for start in range(0, len(sequences), size)]
        # The matrices are too small for BLAS threads, which would only spin.
        with (
            self.model.configure_backend(),
            threadpool_limits(1, "blas"),
            ThreadPoolExecutor(threads) as pool,
        ):
            first = self._predict_batch(batches[0])  # fills the cached properties, in one thread
            return self._join_batches([first, *pool.map(self._predict_batch, batches[1:])])

    def _predict_batch(self, sequences: Sequence[str]) -> Predictions:
        oriented, is_reversed, edit_costs, identities = self.aligner.align_queries(sequences)
        candidates = self.model.predict_candidates(oriented, edit_costs)
        is_surveyed = self.is_surveyed_taxon[candidates.taxa]
        min_probabilities = np.where(is_surveyed, MIN_SURVEYED_PROBABILITY, MIN_PROBABILITY)
        return self._build_predictions(
            oriented, is_reversed, identities, candidates, min_probabilities, is_rescored=False
        )

    def _build_predictions(
        self,
        sequences: Sequence[str],
        is_reversed: Mask,
        identities: Floats,
        candidates: CandidateProbabilities,
        min_probabilities: Floats | float,
        is_rescored: bool,
    ) -> Predictions:
        """Calibrate `candidates`, and keep those that reach `min_probabilities` or are the best."""
        taxa, probabilities = candidates
        if self.calibrator:
            taxa, probabilities = self.calibrator.calibrate_candidates(
                sequences, candidates, identities, is_rescored
            )
        padding = (0, 0), (0, taxa.shape[1] - candidates.taxa.shape[1])
        is_kept = np.pad(candidates.probabilities >= min_probabilities, padding)
        is_kept = (is_kept | (probabilities >= MIN_PROBABILITY)) & (taxa != ROOT)
        species_probabilities = probabilities * self.index.is_species_taxon[taxa]
        best = np.arange(len(taxa)), np.lexsort((taxa, -species_probabilities))[:, 0]
        has_species = species_probabilities[best] > 0
        is_kept[best] |= has_species

        kept_taxa = taxa[is_kept]
        taxon_probabilities = {
            "query": np.nonzero(is_kept)[0],
            "node": kept_taxa,
            "probability": probabilities[is_kept],
            "inferred": self.index.is_species_taxon[kept_taxa] & ~self.is_barcoded_taxon[kept_taxa],
        }
        if self.calibrator:
            taxon_probabilities["uncalibrated"] = np.pad(candidates.probabilities, padding)[is_kept]
        is_unbarcoded = (probabilities * self.is_barcoded_taxon[taxa]).sum(axis=1) < 0.5
        query_statistics = {
            "best_species": np.where(has_species, taxa[best], ROOT),
            "best_probability": species_probabilities[best],
            "identity": identities,
            "novel": identities < np.where(is_unbarcoded, 1, NOVEL_IDENTITY),
            "is_reversed": is_reversed,
        }
        return Predictions(taxon_probabilities, query_statistics, reported_columns=())

    def _join_batches(self, batches: list[Predictions]) -> Predictions:
        """Concatenate `batches`, and fill the column `candidates` for all of them at once."""
        joined = Predictions.concatenate(batches)
        table = joined.taxon_probabilities
        candidates = list_candidates(
            self.index.taxonomy, len(joined), table["query"], table["node"], table["probability"]
        )
        return joined.replace(table, joined.query_statistics | {"candidates": candidates})


class CommunityPhyloClassifier(PhyloClassifier):
    """The `SampleRescorer` for a model that was trained with communities."""

    def rescore_by_sample(
        self, predictions: Predictions, occurrences: SampleOccurrences
    ) -> tuple[Predictions, Indices]:
        predictions = predictions.take(occurrences.query_indices)
        table, statistics = predictions.taxon_probabilities, predictions.query_statistics
        offsets = compute_offsets(np.bincount(table["query"], minlength=len(predictions)))
        probabilities = table["uncalibrated" if self.calibrator else "probability"]

        def rescore_batch(rows: Indices) -> Predictions:
            is_reversed, identities = statistics["is_reversed"][rows], statistics["identity"][rows]
            sequences = occurrences.sequences[rows]
            sequences[is_reversed] = list(map(reverse_complement, sequences[is_reversed]))
            oriented, is_rescored = sequences.tolist(), len(rows) > 1
            candidates = _pad_rows(table["node"], probabilities, offsets[rows], offsets[rows + 1])
            if is_rescored:
                candidates = self.model.rescore_sample(oriented, candidates)
            return self._build_predictions(
                oriented, is_reversed, identities, candidates, MIN_PROBABILITY, is_rescored
            )

        batches = list(_split_sample_batches(occurrences.sample_indices))
        with threadpool_limits(1, "blas"):
            rescored = self._join_batches([rescore_batch(rows) for rows in batches])
        return rescored, np.concatenate(batches).argsort()


def _split_sample_batches(sample_indices: Indices) -> Iterator[Indices]:
    """Yield the rows of each sample, in several batches if there are over MAX_SAMPLE_SIZE."""
    for rows in np.split(np.arange(len(sample_indices)), find_run_starts(sample_indices)[1:]):
        batch_count = math.ceil(len(rows) / MAX_SAMPLE_SIZE)
        yield from (rows[start::batch_count] for start in range(batch_count))


def _pad_rows(
    taxa: Indices, probabilities: Floats, starts: Indices, ends: Indices
) -> CandidateProbabilities:
    """Make a row of each range `starts[i]:ends[i]`, ending in the root with the remainder of 1."""
    rows, entries = expand_ranges(starts, ends)
    cells, shape = (rows, entries - starts[rows]), (len(starts), (ends - starts).max() + 1)
    padded = CandidateProbabilities(np.full(shape, ROOT, np.int32), np.zeros(shape))
    padded.taxa[cells], padded.probabilities[cells] = taxa[entries], probabilities[entries]
    padded.probabilities[:, -1] = (1 - padded.probabilities.sum(axis=1)).clip(min=0)
    return padded
