import math
import random

import numpy as np
import pytest
from rapidfuzz.distance import Levenshtein

from fyke.classifiers.neural.classes import OutputClasses
from fyke.classifiers.neural.novelty.calibration import ScoreDistribution
from fyke.classifiers.neural.novelty.distances import (
    compute_relative_variation,
    find_nearest_barcodes,
    list_class_barcodes,
)
from fyke.sequence.alphabet import reverse_complement
from fyke.sequence.batches import to_batch
from fyke.sequence.overlap import TargetRanges, align_nearest
from helpers.references import draw_sequence, mutate_sequence

BARCODE = draw_sequence(200, 1)
TRANSITION, TRANSVERSION = str.maketrans("ACGT", "GTAC"), str.maketrans("ACGT", "CATG")


def substitute(sequence, positions, table=TRANSITION):
    return "".join(
        base.translate(table) if position in positions else base
        for position, base in enumerate(sequence)
    )


def find_nearest(queries, barcodes, open_ended=False):
    """Search `barcodes`, each of which is a class of its own."""
    offsets, rows = np.arange(len(barcodes) + 1), np.arange(len(queries))
    classes = OutputClasses(to_batch(barcodes), offsets, offsets[1:], offsets)
    candidates = list_class_barcodes(
        classes, rows.repeat(len(barcodes)), np.tile(offsets[:-1], len(rows))
    )
    variation = compute_relative_variation(classes)
    return find_nearest_barcodes(queries, classes, variation, candidates, open_ended)


def test_edits_between_shared_ends_are_levenshteins():
    generator, pairs = random.Random(0), []
    for seed in range(300):
        middle = list(mutate_sequence(draw_sequence(80, seed), generator.randrange(8), seed))
        for _ in range(generator.randrange(5)):
            position = generator.randrange(len(middle))
            middle[position : position + generator.randrange(3)] = draw_sequence(
                generator.randrange(3), position
            )
        pairs.append(
            [
                BARCODE[:30] + sequence + BARCODE[-30:]
                for sequence in ("".join(middle), draw_sequence(80, seed))
            ]
        )
    queries, targets = zip(*pairs, strict=True)
    rows = np.arange(len(pairs))
    result = align_nearest(to_batch(queries), to_batch(targets), TargetRanges(rows, rows, rows + 1))
    assert result.edits.tolist() == [Levenshtein.distance(*pair) for pair in pairs]


def test_truncated_records_tails_and_ambiguity_codes_are_no_differences():
    masked = BARCODE[:50] + "NNN" + BARCODE[53:]
    queries = [
        BARCODE[40:],
        BARCODE[:120],
        draw_sequence(30, 2) + BARCODE[:170],
        BARCODE + "G" * 40,
        masked,
    ]
    result = find_nearest(queries, [draw_sequence(200, 3), BARCODE])
    assert result.barcode_indices.tolist() == [1] * 5
    assert result.compared_lengths.tolist() == [160, 120, 170, 200, 197]
    assert not any(scores.any() for scores in result.distances.values())


def test_a_few_shared_bases_are_no_match():
    queries = [
        BARCODE[:8],
        BARCODE[-25:] + draw_sequence(150, 4),
        "N" * 200,
        "A",
        draw_sequence(200, 5),
        draw_sequence(3000, 6),
    ]
    assert find_nearest(queries, [BARCODE], True).distances["identity"].min() > 0.3


def test_k2p_is_kimuras_formula_on_either_strand():
    query = substitute(substitute(BARCODE, range(20, 120, 10)), range(125, 165, 10), TRANSVERSION)
    scores = find_nearest([query, reverse_complement(query)], [BARCODE], True).distances
    p, q = 10 / 200, 4 / 200
    assert scores["k2p"] == pytest.approx(-math.log((1 - 2 * p - q) * math.sqrt(1 - 2 * q)) / 2)
    assert scores["identity"] == pytest.approx(14 / 200)


def test_differences_count_more_where_relatives_have_them_and_where_one_is_close():
    errors, shared_changes = (
        substitute(BARCODE, [17, 57, 97, 137]),
        substitute(BARCODE, [20, 60, 100, 140]),
    )
    distant, close = (substitute(BARCODE, range(20, 180, step)) for step in (5, 20))
    isolated = find_nearest([errors, shared_changes], [BARCODE, distant]).distances["divergence"]
    assert isolated == pytest.approx([2 / 200, 4 / 200])
    assert find_nearest([errors], [BARCODE, close]).distances["divergence"] > 1.5 * isolated[0]


def test_thresholds_accept_their_fraction_and_a_class_without_scores_gets_the_pooled_level():
    generator = np.random.default_rng(0)
    labels = generator.integers(2, size=4000)
    distribution = ScoreDistribution.fit(generator.normal(4 * labels), labels, class_count=3)
    for fraction in (0.8, 0.95):
        thresholds = distribution.compute_thresholds(fraction)
        for label in (0, 1):
            new_scores = generator.normal(4 * label, size=4000)
            assert (new_scores <= thresholds[label]).mean() == pytest.approx(fraction, abs=0.025)
        assert thresholds[0] < thresholds[2] < thresholds[1]
