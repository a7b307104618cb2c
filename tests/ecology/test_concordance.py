import numpy as np
import pytest
from scipy import stats

from fyke.ecology.concordance import compute_cohen_kappa, compute_kendall_tau, compute_pearson_r


def compute_tau(first, second):
    return compute_kendall_tau(np.zeros(len(first), int), first, second, 1)[0]


def test_tau_with_ties_matches_a_hand_calculation():
    # Of 10 pairs, 2 agree, 6 disagree, and 2 are tied in the first series, 1 of them in both.
    assert compute_tau([12, 2, 1, 12, 2], [1, 4, 7, 1, 0]) == pytest.approx(
        (2 - 6) / np.sqrt(8 * 9)
    )


@pytest.mark.parametrize(("first", "second"), [([], []), ([3], [5]), ([4, 4, 4], [1, 2, 3])])
def test_tau_is_undefined_without_two_values_that_differ(first, second):
    assert np.isnan(compute_tau(first, second))


@pytest.mark.parametrize("seed", range(8))
def test_tau_of_many_groups_equals_scipy_on_each(seed):
    random = np.random.default_rng(seed)
    sizes = random.choice([0, 1, 2, 3, 7, 8, 9, 64, 65, 300], 30)
    group = random.permutation(np.repeat(np.arange(30), sizes))
    first = random.integers(0, 2 + 4**seed, len(group)) * 10**6
    second = first + random.integers(-3, 3, len(group)) * 10**6 * 2**seed
    expected = [
        stats.kendalltau(first[group == index], second[group == index]).statistic
        if size > 1
        else np.nan
        for index, size in enumerate(sizes)
    ]
    np.testing.assert_allclose(compute_kendall_tau(group, first, second, 30), expected, atol=1e-12)


def test_kappa_matches_a_hand_calculation():
    # Of 50 items both find 20, one 5 more and the other 10 more: (0.7 - 0.5) / (1 - 0.5).
    assert compute_cohen_kappa(both=20, first=25, second=30, total=50) == pytest.approx(0.4)
    assert compute_cohen_kappa(both=0, first=2, second=2, total=4) == -1
    assert compute_cohen_kappa(both=0, first=0, second=3, total=4) == 0


@pytest.mark.parametrize("counts", [(0, 0, 0, 5), (5, 5, 5, 5), (0, 0, 0, 0)])
def test_kappa_is_undefined_where_chance_alone_gives_full_agreement(counts):
    assert np.isnan(compute_cohen_kappa(*counts))


def test_correlation_matches_a_hand_calculation_or_is_undefined():
    assert compute_pearson_r([1, 2, 3], [1, 3, 2]) == pytest.approx(0.5)
    assert np.isnan(
        [compute_pearson_r([1], [2]), compute_pearson_r([2, 2], [1, 3]), compute_pearson_r([], [])]
    ).all()
