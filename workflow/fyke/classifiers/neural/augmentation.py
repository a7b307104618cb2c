"""Training data: barcodes sampled by class, with simulated errors, and background DNA."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from fyke.classifiers.neural.classes import OutputClasses
from fyke.core.arrays import Indices
from fyke.samplesheet.design import Primers
from fyke.sequence.alphabet import A, G, reverse_complement
from fyke.sequence.batches import (
    Batch,
    get_row_lengths,
    remove_gaps,
    resize_batch,
    reverse_complement_batch,
    to_batch,
    truncate_rows,
)
from fyke.sequence.noise import Noise, add_drift, add_noise, draw_random_bases

BACKGROUND_FRACTION = 1 / 16
MAX_REPEAT_PERIOD, MAX_DIMER_INSERT = 6, 12  # in bases

# With variable noise, these fractions of examples have no noise and the full noise. The strength of
# the others is uniform in between.
CLEAN_FRACTION, FULL_NOISE_FRACTION = 0.15, 0.65
END_TRIM_PROBABILITY, MAX_END_TRIM_FRACTION = 0.1, 0.1  # for each end of an example

READ_THROUGH_FRACTION, TRUNCATED_FRACTION = 0.1, 0.35  # of raw windows
MIN_WINDOW_LENGTH = 30
RANDOM_PRIMER_LENGTH, MAX_TAG_LENGTH, MAX_POLY_A_LENGTH, POLY_G_LENGTH = 20, 12, 6, 40
TRUSEQ_ADAPTER, NEXTERA_ADAPTER = "AGATCGGAAGAGC", "CTGTCTCTTATACACATCT"


@dataclass(frozen=True)
class AugmentedDataset:
    """An endless source of training examples. The background class has the label `len(classes)`.

    Attributes
    ----------
    variable_noise
        Whether examples vary in the strength of `noise`, and also have trimmed ends and
        substitutions like those between haplotypes.
    raw
        Whether examples are windows of unmerged reads with `primers`, instead of whole barcodes.
    """

    classes: OutputClasses
    noise: Noise
    variable_noise: bool = False
    raw: bool = False
    primers: Sequence[Primers] = ()

    @cached_property
    def sample_weights(self) -> NDArray[np.float64]:
        """The weight of each barcode. A class's total is the square root of its barcode count.

        With equal totals, each barcode of a well-sampled species would be rarer in training than
        the noised copies of a sister species that are identical to it.
        """
        return np.asarray(self.classes.barcode_counts[self.classes.barcode_labels] ** -0.5)

    def sample_batch(self, size: int, rng: np.random.Generator) -> tuple[Batch, Indices]:
        """Return base codes of shape (size, max_length), and labels of shape (size,)."""
        weights = self.sample_weights
        rows = rng.choice(len(weights), size, p=weights / weights.sum())
        batch = resolve_ambiguous_bases(self.classes.barcodes[rows], rng)
        labels = self.classes.barcode_labels[rows]
        is_background = rng.random(size) < BACKGROUND_FRACTION
        batch[is_background] = _simulate_background(batch[is_background], rng)
        labels[is_background] = len(self.classes)
        strengths = np.ones(size)
        if self.variable_noise and self.noise != Noise():
            intermediate_fraction = 1 - CLEAN_FRACTION - FULL_NOISE_FRACTION
            strengths = ((rng.random(size) - CLEAN_FRACTION) / intermediate_fraction).clip(0, 1)
            batch = _trim_ends(add_drift(batch, rng, strengths), rng)
        if self.raw:
            batch = make_read_windows(batch, self.primers, rng)
        return add_noise(batch, self.noise, rng, strengths), labels


def resolve_ambiguous_bases(batch: Batch, rng: np.random.Generator) -> Batch:
    """Replace each ambiguity code with one of its bases at random. `batch` may be modified."""
    codes = batch.ravel()
    unresolved = np.flatnonzero(np.bitwise_count(codes) > 1)
    while len(unresolved):
        bases = draw_random_bases(rng, len(unresolved))
        is_compatible = codes[unresolved] & bases > 0
        codes[unresolved[is_compatible]] = bases[is_compatible]
        unresolved = unresolved[~is_compatible]
    return codes.reshape(batch.shape)


def make_read_windows(batch: Batch, primers: Sequence[Primers], rng: np.random.Generator) -> Batch:
    """Simulate the bases that follow the first primer in a read of either strand of each barcode.

    Most windows end at the second primer. `TRUNCATED_FRACTION` end where the read does, which may
    be inside the barcode. In `READ_THROUGH_FRACTION`, errors hide the second primer, so the window
    continues through it, the tag and the adapter into poly-G. Without `primers`, it is random DNA.
    """
    size, width = batch.shape
    is_reversed = np.asarray(rng.random(size) < 0.5)
    lengths = get_row_lengths(batch)
    reverse_strands = resize_batch(reverse_complement_batch(batch), width)
    inserts = np.where(is_reversed[:, None], reverse_strands, batch)
    second_primers = draw_random_bases(rng, size, RANDOM_PRIMER_LENGTH)
    if primers:
        ends = [reverse_complement(end) for pair in primers for end in (pair.reverse, pair.forward)]
        end_indices = 2 * rng.integers(len(primers), size=size) + is_reversed
        second_primers = resolve_ambiguous_bases(to_batch(ends)[end_indices], rng)
    tags = _truncate_randomly(draw_random_bases(rng, size, MAX_TAG_LENGTH), rng)
    adapters = to_batch([TRUSEQ_ADAPTER, NEXTERA_ADAPTER])[rng.integers(2, size=size)]
    poly_a = _truncate_randomly(np.full((size, MAX_POLY_A_LENGTH), A, np.uint8), rng)
    poly_g = np.full((size, POLY_G_LENGTH), G, np.uint8)
    reads = remove_gaps(np.hstack([inserts, second_primers, tags, adapters, poly_a, poly_g]))

    draws = rng.random(size)
    read_through_lengths = rng.integers(lengths, reads.shape[1])
    truncated_lengths = rng.integers(
        np.minimum(MIN_WINDOW_LENGTH, lengths), lengths + get_row_lengths(second_primers)
    )
    window_lengths = np.select(
        [draws < READ_THROUGH_FRACTION, draws < READ_THROUGH_FRACTION + TRUNCATED_FRACTION],
        [read_through_lengths, truncated_lengths],
        lengths,
    )
    return truncate_rows(reads, window_lengths)


def _simulate_background(barcodes: Batch, rng: np.random.Generator) -> Batch:
    """Replace each barcode with random DNA, a short tandem repeat or a primer dimer's insert."""
    size, width = barcodes.shape
    kinds = rng.integers(3, size=size)
    is_repeat, is_dimer = kinds == 1, kinds == 2
    periods = np.where(is_repeat, rng.integers(1, MAX_REPEAT_PERIOD + 1, size), width)
    columns = np.arange(width) % periods[:, None]
    bases = np.take_along_axis(draw_random_bases(rng, size, width), columns, axis=1)
    lengths = (get_row_lengths(barcodes) * rng.uniform(0.3, 1.5, size)).astype(np.int64)
    insert_lengths = rng.integers(0, np.minimum(MAX_DIMER_INSERT, lengths // 4) + 1)
    inserts = truncate_rows(barcodes, insert_lengths)
    return np.where(is_dimer[:, None], inserts, truncate_rows(bases, lengths))


def _trim_ends(batch: Batch, rng: np.random.Generator) -> Batch:
    lengths = get_row_lengths(batch)
    is_trimmed = rng.random((2, len(batch))) < END_TRIM_PROBABILITY
    fractions = is_trimmed * rng.random(is_trimmed.shape) * MAX_END_TRIM_FRACTION
    left_counts, right_counts = (fractions * lengths).astype(np.int64)
    # The subtraction turns the first `left_counts` bases of each row into gaps.
    trimmed = truncate_rows(batch, lengths - right_counts) - truncate_rows(batch, left_counts)
    return remove_gaps(trimmed)


def _truncate_randomly(batch: Batch, rng: np.random.Generator) -> Batch:
    return truncate_rows(batch, rng.integers(0, batch.shape[1] + 1, len(batch)))
