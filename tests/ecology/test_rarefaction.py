from math import comb

import numpy as np
import pytest
from scipy.sparse import csr_array

from fyke.ecology.rarefaction import compute_expected_richness, compute_rarefaction_curves


def test_two_reads_from_aab_hold_five_thirds_of_a_taxon():
    counts = csr_array([[2], [1]])
    assert compute_expected_richness(counts, np.array([2])) == pytest.approx([5 / 3])


def test_curves_equal_exact_combinatorics_and_end_at_the_observed_richness():
    reads = [5000, 300, 12, 1, 1]
    depths, richness = compute_rarefaction_curves(csr_array([[count, 0] for count in reads]))
    total = sum(reads)
    exact = [
        sum(1 - comb(total - count, depth) / comb(total, depth) for count in reads)
        for depth in depths[0].tolist()
    ]
    assert richness[0] == pytest.approx(exact)
    assert (depths[0, -1], richness[0, -1]) == (total, 5)
    assert not richness[1].any()  # an empty sample
