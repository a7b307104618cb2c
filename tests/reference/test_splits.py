import random

import numpy as np
import pytest

from fyke.reference.splits import draw_holdout, split_fold, split_reference
from helpers.evaluation import make_reference
from helpers.references import mutate_sequence, simulate_barcodes

BARCODES = simulate_barcodes()


def get_barcodes(reference):
    return set(zip(reference.taxa.tolist(), reference.sequences, strict=True))


def test_copies_of_a_barcode_fall_on_one_side(tmp_path):
    records = [
        (name, mutate_sequence(barcode, 2, n))
        for name, barcode in BARCODES.items()
        for n in range(10)
    ]
    reference = make_reference(tmp_path, records * 3)
    training, held_out = split_reference(reference, np.random.default_rng(0))
    assert not get_barcodes(training) & get_barcodes(held_out)
    assert (len(training.ids), len(held_out.ids)) == (12 * 7 * 3, 12 * 3)


@pytest.mark.parametrize(("fraction", "min_count", "expected"), [(0.2, 1, 4), (0, 1, 1), (0, 0, 0)])
def test_a_holdout_is_a_prefix_of_a_permutation(fraction, min_count, expected):
    items = list(range(100, 120))
    drawn = draw_holdout(items, fraction, np.random.default_rng(3), min_count)
    assert drawn == np.random.default_rng(3).permutation(items)[:expected].tolist()


@pytest.mark.parametrize("seed", range(10))
def test_no_copy_of_a_folds_sequence_is_trained_on_under_any_name(tmp_path, seed):
    generator = random.Random(seed)
    shared = [mutate_sequence(next(iter(BARCODES.values())), 3, n) for n in range(25)]
    records = [(generator.choice([*BARCODES]), generator.choice(shared)) for _ in range(45)]
    reference, held_out_ids = make_reference(tmp_path, records), []
    for fold in range(3):
        training, held_out = split_fold(reference, fold, 3, seed)
        assert not set(training.sequences) & set(held_out.sequences)
        assert set(training.taxa) == set(reference.taxa)
        held_out_ids += held_out.ids
    assert len(set(held_out_ids)) == len(held_out_ids) > 15


def test_species_with_one_barcode_each_leave_every_fold_empty(tmp_path):
    reference = make_reference(tmp_path, [*BARCODES.items()] * 2)
    assert not any(split_fold(reference, fold, 3, 0).held_out.ids for fold in range(3))
