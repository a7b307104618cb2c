import numpy as np
import pytest
from rapidfuzz.distance import Levenshtein

from fyke.sequence.alphabet import IUPAC_SYMBOLS, reverse_complement
from fyke.sequence.batches import (
    BASE_FRACTIONS,
    get_row_lengths,
    reverse_complement_batch,
    to_batch,
    to_sequences,
)
from fyke.sequence.noise import TEST_NOISE, TRAINING_NOISE, Noise, add_drift, add_noise
from helpers.references import draw_sequence

SEQUENCES = [draw_sequence(40 + seed % 50, seed) for seed in range(2000)]


def apply_noise(noise, strengths=1, seed=0, sequences=SEQUENCES):
    return add_noise(to_batch(sequences), noise, np.random.default_rng(seed), strengths)


def test_an_ambiguity_code_has_equal_base_fractions_and_padding_has_none():
    assert BASE_FRACTIONS[to_batch(["AWN", "T"])].tolist() == [
        [[1, 0, 0, 0], [0.5, 0, 0, 0.5], [0.25] * 4],
        [[0, 0, 0, 1], [0] * 4, [0] * 4],
    ]


def test_a_batch_round_trips_and_reverse_complements_like_text():
    sequences = [IUPAC_SYMBOLS[1:], "", "G", *SEQUENCES[:20]]
    assert to_sequences(to_batch(sequences)) == sequences
    assert to_sequences(reverse_complement_batch(to_batch(sequences))) == [
        *map(reverse_complement, sequences)
    ]


def test_level_zero_and_strength_zero_change_nothing():
    assert to_sequences(apply_noise(TRAINING_NOISE[0])) == SEQUENCES
    assert to_sequences(apply_noise(TRAINING_NOISE[2], strengths=0)) == SEQUENCES
    unchanged = add_drift(to_batch(SEQUENCES), np.random.default_rng(0), np.zeros(len(SEQUENCES)))
    assert to_sequences(unchanged) == SEQUENCES


def test_substitutions_have_their_rate_and_go_evenly_to_the_other_bases():
    before, after = to_batch(SEQUENCES), apply_noise(Noise(0.1))
    assert (before != after).sum() / (before > 0).sum() == pytest.approx(0.1, abs=0.004)
    bases, counts = np.unique(after[(before == 1) & (after != 1)], return_counts=True)
    assert bases.tolist() == [2, 4, 8]
    assert counts / counts.sum() == pytest.approx([1 / 3] * 3, abs=0.03)


@pytest.mark.parametrize("level", [1, 2])
def test_indels_are_single_bases_in_the_published_numbers(level):
    lengths = get_row_lengths(to_batch(SEQUENCES))
    assert (get_row_lengths(apply_noise(TEST_NOISE[level])) == lengths).all()
    changes = get_row_lengths(apply_noise(TRAINING_NOISE[level])) - lengths
    assert set(changes) == set(range(-2 * level, 2 * level + 1))
    edits = [
        *map(
            Levenshtein.distance,
            SEQUENCES,
            to_sequences(apply_noise(Noise(0, level, level))),
            strict=True,
        )
    ]
    assert max(edits) == np.median(edits) == 2 * level


def test_noise_is_reproducible_and_handles_tiny_sequences():
    tiny = ["", "A", "AC"] * 50
    first, repeat, other = (
        apply_noise(TEST_NOISE[2], seed=seed, sequences=tiny) for seed in (1, 1, 2)
    )
    assert to_sequences(first) == to_sequences(repeat) != to_sequences(other)
    assert (get_row_lengths(first) == 2).all()
