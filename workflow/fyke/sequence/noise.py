"""Simulated sequencing errors and mutations, for training and evaluation."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from fyke.core.arrays import Indices, compute_offsets
from fyke.sequence.alphabet import N
from fyke.sequence.batches import Batch, from_ragged, get_row_lengths, remove_gaps, truncate_rows


@dataclass(frozen=True)
class Noise:
    """An error model. The numbers of insertions and of deletions are uniform and independent."""

    substitution_rate: float = 0  # the probability that a base becomes one of the other three
    min_indels: int = 0
    max_indels: int = 0


# The levels of Flück et al. (2022) and Waggoner et al. (2025).
TRAINING_NOISE = (Noise(), Noise(0.05, 0, 2), Noise(0.10, 0, 4))
TEST_NOISE = (Noise(), Noise(0.02, 1, 1), Noise(0.04, 2, 2))

# The rates of `add_drift`. Those of indels hold for insertions and for deletions separately.
TRANSITION_RATE = 0.03  # per base
HOMOPOLYMER_INDEL_RATE = 0.04  # per base of a homopolymer, from its third
BLOCK_INDEL_RATE, MAX_BLOCK_LENGTH = 0.25, 8  # per sequence, and in bases


def draw_random_bases(rng: np.random.Generator, *shape: int) -> NDArray[np.uint8]:
    return np.asarray(1 << rng.integers(0, 4, shape, np.uint8), np.uint8)


def add_noise(
    batch: Batch, noise: Noise, rng: np.random.Generator, strengths: NDArray[np.float64] | float = 1
) -> Batch:
    """Return a copy of `batch` with random substitutions and single-base indels.

    `strengths`, from 0 to 1, scale the rates of `noise` for all rows or for each.
    """
    lengths = get_row_lengths(batch)
    strengths = np.broadcast_to(strengths, len(batch))
    indel_counts = rng.integers(noise.min_indels, noise.max_indels + 1, (2, len(batch)))
    deletion_counts, insertion_counts = rng.binomial(indel_counts, strengths)
    codes = batch[batch > 0]

    substitution_counts = rng.binomial(lengths, noise.substitution_rate * strengths)
    substituted = _draw_positions(lengths, substitution_counts, rng)
    # Rotating the four bits of a code by 1 to 3 gives another base.
    shifted = codes[substituted] << rng.integers(1, 4, len(substituted), np.uint8)
    codes[substituted] = (shifted | shifted >> 4) & N

    deletion_counts = np.minimum(deletion_counts, lengths)
    codes = np.delete(codes, _draw_positions(lengths, deletion_counts, rng))
    lengths = lengths - deletion_counts + insertion_counts

    is_inserted = np.zeros(lengths.sum(), np.bool_)
    is_inserted[_draw_positions(lengths, insertion_counts, rng)] = True
    noisy_codes = np.empty(len(is_inserted), np.uint8)
    noisy_codes[is_inserted] = draw_random_bases(rng, insertion_counts.sum())
    noisy_codes[~is_inserted] = codes
    return from_ragged(noisy_codes, lengths)


def add_drift(batch: Batch, rng: np.random.Generator, strengths: NDArray[np.float64]) -> Batch:
    """Return a copy of `batch` with the mutations that distinguish haplotypes.

    They are transitions, homopolymer indels and block indels. `strengths`, from 0 to 1, scale the
    rates of each row.
    """
    batch = _add_block_indels(batch, rng, strengths)
    transition_draws, indel_draws = rng.random((2, *batch.shape), np.float32)
    strengths = strengths[:, None]
    transitions = (batch << 2 | batch >> 2) & N  # exchanges A with G, and C with T
    mutated = np.where(transition_draws < TRANSITION_RATE * strengths, transitions, batch)

    in_homopolymer = (batch[:, 2:] == batch[:, 1:-1]) & (batch[:, 2:] == batch[:, :-2])
    is_duplicated = indel_draws[:, 2:] < HOMOPOLYMER_INDEL_RATE * strengths
    is_deleted = 1 - indel_draws[:, 2:] < HOMOPOLYMER_INDEL_RATE * strengths
    copy_counts = (batch > 0).astype(np.int64)
    copy_counts[:, 2:] *= 1 + in_homopolymer * (is_duplicated.astype(np.int64) - is_deleted)
    return from_ragged(np.repeat(mutated, copy_counts.ravel()), copy_counts.sum(1))


def _add_block_indels(
    batch: Batch, rng: np.random.Generator, strengths: NDArray[np.float64]
) -> Batch:
    positions = rng.integers(get_row_lengths(batch) + 1)
    block_lengths = rng.integers(2, MAX_BLOCK_LENGTH + 1, len(batch))
    draws, rates = rng.random(len(batch)), BLOCK_INDEL_RATE * strengths
    inserted_lengths = block_lengths * (draws < rates)
    deleted_lengths = block_lengths * (1 - draws < rates)
    prefixes = truncate_rows(batch, positions)
    blocks = truncate_rows(draw_random_bases(rng, len(batch), MAX_BLOCK_LENGTH), inserted_lengths)
    suffixes = batch - truncate_rows(batch, positions + deleted_lengths)
    return remove_gaps(np.hstack([prefixes, blocks, suffixes]))


def _draw_positions(lengths: Indices, counts: Indices, rng: np.random.Generator) -> Indices:
    """Draw `counts[i]` distinct positions in row i, as indices into the concatenated rows."""
    row_starts = np.repeat(compute_offsets(lengths)[:-1], counts)
    row_lengths = np.repeat(lengths, counts)
    positions = np.empty(len(row_starts), np.int64)
    draw_at_position = np.empty(lengths.sum(), np.int64)
    is_occupied = np.zeros(len(draw_at_position), np.bool_)
    draws = pending = np.arange(len(row_starts))
    while len(pending):  # a draw that collides with another is repeated
        positions[pending] = row_starts[pending] + rng.integers(row_lengths[pending])
        accepted = pending[~is_occupied[positions[pending]]]
        draw_at_position[positions[accepted]], is_occupied[positions[accepted]] = accepted, True
        pending = np.flatnonzero(draw_at_position[positions] != draws)
    return positions
