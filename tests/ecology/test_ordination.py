import subprocess
import sys
from itertools import permutations

import numpy as np
import pytest
from scipy import spatial
from scipy.sparse import csr_array

from fyke.ecology import ordination
from fyke.ecology.ordination import (
    compute_bray_curtis,
    compute_pcoa,
    compute_procrustes_m2,
    run_mantel_test,
)
from helpers.results import make_lineage, make_pcr, read_tsv, write_run, write_test_report


def simulate_counts(seed, samples=14):
    random = np.random.default_rng(seed)
    table = random.integers(1, 500, (40, samples)) * (random.random((40, samples)) < 0.25)
    table[0] = 1
    return table


def test_bray_curtis_matches_a_hand_calculation():
    table = csr_array([[6, 10, 12], [7, 0, 14], [4, 6, 8]])
    assert compute_bray_curtis(table, relative=False)[0, 1] == pytest.approx(
        1 - 2 * (6 + 0 + 4) / (17 + 16)
    )
    assert (
        compute_bray_curtis(table, relative=True)[0, 2] == 0
    )  # the same community, sequenced deeper


@pytest.mark.parametrize("max_dense_operations", [0, 10**8], ids=["sparse", "dense"])
@pytest.mark.parametrize("relative", [False, True])
@pytest.mark.parametrize("seed", range(3))
def test_distances_and_axes_equal_scikit_bio(seed, relative, max_dense_operations, monkeypatch):
    monkeypatch.setattr(ordination, "FEATURE_BATCH_SIZE", 7)
    monkeypatch.setattr(ordination, "MAX_DENSE_OPERATIONS", max_dense_operations)
    table = simulate_counts(seed)
    skbio = ordination.import_scikit_bio()
    values = table / table.sum(axis=0) if relative else table
    expected = skbio.diversity.beta_diversity("braycurtis", values.T)
    distances = compute_bray_curtis(csr_array(table), relative)
    np.testing.assert_allclose(distances, expected.data, atol=1e-12)
    expected_pcoa = skbio.stats.ordination.pcoa(expected, dimensions=14, warn_neg_eigval=False)
    axes, explained = compute_pcoa(distances)
    expected_axes = expected_pcoa.samples.to_numpy()[:, :3]
    np.testing.assert_allclose(axes, expected_axes * np.sign(expected_axes[0] * axes[0]), atol=1e-8)
    np.testing.assert_allclose(explained, expected_pcoa.proportion_explained[:3])


def test_pcoa_recovers_a_rectangle():
    corners = [(0, 0), (4, 0), (0, 3), (4, 3)]
    axes, explained = compute_pcoa(spatial.distance.cdist(corners, corners))
    np.testing.assert_allclose(np.abs(axes), [[2, 1.5, 0]] * 4)
    np.testing.assert_allclose(explained, [16 / 25, 9 / 25, 0])


def test_identical_samples_lie_on_one_point_and_explain_nothing():
    axes, explained = compute_pcoa(np.zeros((3, 3)))
    assert not axes.any()
    assert np.isnan(explained).all()


def test_mantel_equals_scikit_bio_and_the_test_over_all_permutations():
    first, second = (
        compute_bray_curtis(csr_array(simulate_counts(seed, 6)), True) for seed in (1, 2)
    )
    skbio = ordination.import_scikit_bio()
    r, p = run_mantel_test(first, second, 9999, seed=0)
    assert r == pytest.approx(skbio.stats.distance.mantel(first, second, permutations=0)[0])
    upper = np.triu_indices(6, 1)
    correlations = [
        np.corrcoef(first[np.ix_(order, order)][upper], second[upper])[0, 1]
        for order in permutations(range(6))
    ]
    assert p == pytest.approx(np.mean(np.abs(correlations) >= abs(r) - 1e-12), abs=0.015)


def test_procrustes_equals_scipy_and_ignores_rotation_and_scaling():
    first, second = np.random.default_rng(0).normal(size=(2, 9, 2))
    assert compute_procrustes_m2(first, second) == pytest.approx(
        spatial.procrustes(first, second)[2]
    )
    assert compute_procrustes_m2(first, 3 * first[:, ::-1] + 1) == 0


def test_too_few_or_all_equal_samples_leave_the_tests_undefined():
    assert np.isnan(run_mantel_test(1 - np.eye(2), 1 - np.eye(2), 99, 0)).all()
    assert np.isnan(run_mantel_test(1 - np.eye(5), 1 - np.eye(5), 99, 0)).all()
    assert np.isnan(compute_procrustes_m2(np.eye(2), np.eye(2)))
    assert np.isnan(compute_procrustes_m2(np.zeros((4, 2)), np.eye(4, 2)))


@pytest.mark.slow
def test_scikit_bio_is_imported_on_demand_and_without_torch_or_numba():
    code = """if True:
        import sys, numpy
        from fyke.report import page
        from fyke.ecology.ordination import compute_pcoa
        assert "skbio" not in sys.modules
        compute_pcoa(1 - numpy.eye(3))
        assert {"skbio", "torch", "numba"} & set(sys.modules) == {"skbio"}
    """
    subprocess.run([sys.executable, "-c", code], check=True)


def test_controls_and_empty_samples_are_excluded_from_the_ordination(tmp_path):
    pcrs = [*map(make_pcr, "abcde"), make_pcr("blank", control="negative")]
    one = {
        make_lineage("alba"): {"a": 9, "b": 5, "c": 1, "blank": 7},
        make_lineage("bruna"): {"b": 5, "c": 9},
    }
    two = one | {make_lineage("cana"): {"d": 3}}
    write_test_report(tmp_path, *write_run(tmp_path, pcrs, {"one": one, "two": two}))
    table = read_tsv(tmp_path / "comparison" / "ordination.tsv")
    samples = table.groupby(["method", "features"])["sample"].sum().to_dict()
    assert samples == {("one", "taxa"): "abc", ("two", "taxa"): "abcd", ("", "sequences"): "abc"}
    tests = read_tsv(tmp_path / "comparison" / "ordination_tests.tsv")
    assert tests.loc[0, ["samples", "mantel_r"]].tolist() == ["3", "1"]
