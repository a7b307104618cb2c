import random

import numpy as np
import pytest
from rapidfuzz.distance import Levenshtein

from fyke.denoising import obiclean
from fyke.denoising.obiclean import compute_statuses
from helpers.fastq import INSERT, substitute_base


def compute_status_map(reads, ratio):
    """`reads` maps a sequence and a PCR index to a read count."""
    sequences = sorted({sequence for sequence, _ in reads})
    rows = [(sequences.index(sequence), pcr, count) for (sequence, pcr), count in reads.items()]
    statuses = compute_statuses(sequences, *np.array(rows, np.int64).reshape(-1, 3).T, ratio)
    return dict(zip(reads, statuses, strict=True))


def compute_statuses_exhaustively(reads, ratio):
    def is_child(one, other):
        is_neighbour = one[1] == other[1] and Levenshtein.distance(one[0], other[0]) == 1
        return is_neighbour and reads[one] / reads[other] <= ratio

    return {
        one: "i"
        if any(is_child(one, other) for other in reads)
        else "hs"[not any(is_child(other, one) for other in reads)]
        for one in reads
    }


@pytest.mark.parametrize("block_bases", [20, 1_000_000])
@pytest.mark.parametrize("ratio", [0.05, 0.5])
def test_statuses_equal_comparing_every_pair(monkeypatch, ratio, block_bases):
    monkeypatch.setattr(obiclean, "BLOCK_BASE_COUNT", block_bases)
    rng = random.Random(1)
    reads = {
        ("".join(rng.choices("AC", k=rng.randint(1, 8))), rng.choice([0, 1, 5])): 3
        ** rng.randint(0, 5)
        for _ in range(250)
    }
    expected = compute_statuses_exhaustively(reads, ratio)
    assert compute_status_map(reads, ratio) == expected
    assert set(expected.values()) == {"h", "i", "s"}


def test_the_ratio_is_inclusive_and_holds_for_each_pcr_alone():
    error = substitute_base(INSERT, 9)
    reads = {(INSERT, 0): 100, (error, 0): 5, (INSERT, 1): 99, (error, 1): 5}
    assert list(compute_status_map(reads, 0.05).values()) == ["h", "i", "s", "s"]


def test_no_reads():
    assert compute_status_map({}, 0.05) == {}
