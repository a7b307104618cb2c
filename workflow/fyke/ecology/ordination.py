"""Beta diversity of the field samples: Bray-Curtis, PCoA, and Mantel and Procrustes tests."""

import sys
from dataclasses import dataclass
from importlib import import_module
from itertools import combinations
from types import ModuleType

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from fyke.core.arrays import Floats, Indices
from fyke.core.sparse import iterate_rows
from fyke.ecology.concordance import is_constant
from fyke.results.run_results import RunResults

MAX_SAMPLES = 5000  # memory is quadratic in the sample count, and time is cubic
LARGE_SAMPLE_COUNT = 500  # above which the Mantel test uses 99 permutations instead of 999
MAX_DENSE_OPERATIONS = 10**8  # features * samples ** 2, up to which Bray-Curtis is computed densely
FEATURE_BATCH_SIZE = 4096
TOLERANCE = 1e-10
MIN_PCOA_DISTANCE = 1.5e-4  # gives an eigenvalue over 1e-8, below which scikit-bio rounds to zero
AXIS_NAMES = ["axis1", "axis2", "axis3"]
TEST_COLUMNS = [
    *("method_a", "method_b", "samples"),
    *("mantel_r", "mantel_p", "permutations", "procrustes_m2"),
]


@dataclass(frozen=True)
class Ordination:
    """The principal coordinates of the field samples that have reads."""

    method: str  # whose taxa are the features; empty if the features are MOTUs
    samples: Indices  # rows of `RunResults.samples`
    distances: Floats  # shape (sample_count, sample_count)
    coordinates: Floats  # shape (sample_count, 3)
    explained: Floats  # shape (3,)


def import_scikit_bio() -> ModuleType:
    """Import scikit-bio on first use, without the optional backends that it loads if installed.

    It would import torch and numba, which takes 1.6 s more than the 0.6 s that it needs itself.
    """
    import_module("scipy.stats")  # which fails to import while sys.modules maps torch to None
    blocked = [name for name in ("torch", "numba") if name not in sys.modules]
    sys.modules.update(dict.fromkeys(blocked))  # type: ignore[arg-type]  # None raises ImportError
    try:
        return import_module("skbio")
    finally:
        for name in blocked:
            del sys.modules[name]


def compute_bray_curtis(counts: csr_array, relative: bool) -> Floats:
    """Compute the Bray-Curtis (1957) dissimilarity between all samples.

    Parameters
    ----------
    counts
        Read counts, of shape (feature_count, sample_count). Every sample has reads.
    relative
        Whether to compare relative abundances instead of read counts.

    Returns
    -------
    numpy.ndarray
        A symmetric matrix of shape (sample_count, sample_count), with values from 0 to 1.
    """
    abundances = (counts * (1 / counts.sum(axis=0) if relative else 1.0)).tocsr()
    if counts.shape[0] * counts.shape[1] ** 2 <= MAX_DENSE_OPERATIONS:
        beta_diversity = import_scikit_bio().diversity.beta_diversity
        distances = beta_diversity("braycurtis", abundances.T.toarray()).data
    else:
        distances = _compute_sparse_bray_curtis(abundances)
    return np.where(distances < TOLERANCE, 0, distances)


def _compute_sparse_bray_curtis(abundances: csr_array) -> Floats:
    """Compute 1 - 2 sum(min(a, b)) / (sum(a) + sum(b)), over the nonzero features of a only.

    scikit-bio needs the dense table, which a large survey's MOTUs would not fit, and visits every
    feature for every pair of samples.
    """
    totals = abundances.sum(axis=0)
    minimum_sums = np.zeros((len(totals), len(totals)))
    shared_features = np.flatnonzero(abundances.count_nonzero(axis=1) > 1)
    for start in range(0, len(shared_features), FEATURE_BATCH_SIZE):
        batch = abundances[shared_features[start : start + FEATURE_BATCH_SIZE]]
        dense = batch.toarray()
        for sample, (features, values) in enumerate(iterate_rows(batch.T)):
            minima = np.minimum(dense[features, sample:], values[:, None])
            minimum_sums[sample, sample:] += minima.sum(axis=0)
    distances = np.triu(1 - 2 * minimum_sums / np.add.outer(totals, totals), 1)
    return np.asarray(distances + distances.T)


def compute_pcoa(distances: Floats) -> tuple[Floats, Floats]:
    """Run a principal coordinates analysis (Gower 1966) of a square distance matrix.

    Returns
    -------
    coordinates
        Shape (sample_count, 3). The sign of each axis makes its most extreme sample positive.
    explained
        Shape (3,): each axis's fraction of the positive eigenvalues, or NaN if there is none.
    """
    coordinates, explained = np.zeros((len(distances), len(AXIS_NAMES))), np.zeros(len(AXIS_NAMES))
    if distances.max() < MIN_PCOA_DISTANCE:
        return coordinates, explained + np.nan
    # With fewer dimensions, scikit-bio would divide by the sum of all eigenvalues. Some are
    # negative as a rule, since Bray-Curtis is not Euclidean.
    pcoa = import_scikit_bio().stats.ordination.pcoa
    result = pcoa(distances, dimensions=len(distances), warn_neg_eigval=False)
    axis_count = min(len(AXIS_NAMES), len(distances))
    coordinates[:, :axis_count] = result.samples.iloc[:, :axis_count].to_numpy().round(10)
    explained[:axis_count] = result.proportion_explained.iloc[:axis_count]
    extremes = coordinates[np.abs(coordinates).argmax(axis=0), range(len(AXIS_NAMES))]
    return np.where(extremes < 0, -coordinates, coordinates) + 0.0, explained  # -0.0 + 0.0 is 0.0


def run_mantel_test(
    first: Floats, second: Floats, permutations: int, seed: int
) -> tuple[float, float]:
    """Return Pearson's r between two distance matrices, and its two-sided p-value (Mantel 1967).

    Both are NaN if either matrix is constant off its diagonal.
    """
    is_upper = ~np.tri(len(first), dtype=bool)
    if is_constant(first[is_upper]) or is_constant(second[is_upper]):
        return np.nan, np.nan
    mantel = import_scikit_bio().stats.distance.mantel
    r, p_value, _ = mantel(first, second, permutations=permutations, seed=seed)
    return float(r), float(p_value)


def compute_procrustes_m2(first: Floats, second: Floats) -> float:
    """Return the disparity of two sets of points after translation, scaling and rotation.

    Both have shape (point_count, axis_count). The result is from 0 to 1 (Gower 1975), and is NaN
    for fewer than three points, or if those of either set coincide.
    """
    from scipy.spatial import procrustes  # only runs with an ordination pay for the import

    if len(first) < 3 or min(np.ptp(x, axis=0).max() for x in (first, second)) < TOLERANCE:
        return np.nan
    return round(float(procrustes(first, second)[2]), 12)


def ordinate_samples(run: RunResults, relative: bool) -> list[Ordination]:
    """Ordinate the field samples by each method's taxa, and by MOTUs.

    The axes of later ordinations are reflected where that aligns them with those of the first.
    """
    tables = {method.name: method.field_counts for method in run.methods}
    if not run.raw_only:
        tables[""] = run.field_motu_counts
    ordinations: list[Ordination] = []
    for method, counts in tables.items():
        samples = np.flatnonzero(counts.sum(axis=0))
        if not 2 <= len(samples) <= MAX_SAMPLES:
            continue
        distances = compute_bray_curtis(counts[:, samples], relative)
        coordinates, explained = compute_pcoa(distances)
        for first in ordinations[:1]:
            _, rows, first_rows = np.intersect1d(samples, first.samples, return_indices=True)
            is_opposed = (coordinates[rows] * first.coordinates[first_rows]).sum(axis=0) < 0
            coordinates[:, is_opposed] = 0 - coordinates[:, is_opposed]
        ordinations.append(Ordination(method, samples, distances, coordinates, explained))
    return ordinations


def tabulate_ordinations(run: RunResults, ordinations: list[Ordination]) -> pd.DataFrame:
    """Build ordination.tsv, with one row for each sample of each ordination."""
    names = run.samples["sample"].tolist()
    rows = [
        (item.method, "taxa" if item.method else "sequences", names[row], *point, *item.explained)
        for item in ordinations
        for row, point in zip(item.samples, item.coordinates, strict=True)
    ]
    explained = [f"{axis}_explained" for axis in AXIS_NAMES]
    return pd.DataFrame(rows, columns=["method", "features", "sample", *AXIS_NAMES, *explained])


def compare_ordinations(ordinations: list[Ordination], seed: int) -> pd.DataFrame:
    """Build ordination_tests.tsv, over the samples that each pair of methods has in common."""
    rows = []
    for first, second in combinations([item for item in ordinations if item.method], 2):
        _, a, b = np.intersect1d(first.samples, second.samples, return_indices=True)
        permutations = 999 if len(a) <= LARGE_SAMPLE_COUNT else 99
        distances = first.distances[np.ix_(a, a)], second.distances[np.ix_(b, b)]
        r, p_value = run_mantel_test(*distances, permutations, seed)
        m2 = compute_procrustes_m2(first.coordinates[a, :2], second.coordinates[b, :2])
        rows.append((first.method, second.method, len(a), r, p_value, permutations, m2))
    return pd.DataFrame(rows, columns=TEST_COLUMNS)
