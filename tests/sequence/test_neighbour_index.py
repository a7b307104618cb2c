import random
from functools import cache

import numpy as np
import pytest

from fyke.sequence import neighbour_index
from fyke.sequence.distance import compute_global_identities
from fyke.sequence.neighbour_index import EXCLUDED, NeighbourIndex, pop_nearest


@cache
def compute_naive_identity(left, right):
    """Each cell holds the maximum matches, and then the negated minimum column count."""
    row = [(0, -j) for j in range(len(right) + 1)]
    for i, left_base in enumerate(left, 1):
        previous, row = row, [(0, -i)]
        for j, right_base in enumerate(right, 1):
            diagonal = (previous[j - 1][0] + (left_base == right_base), previous[j - 1][1])
            matches, columns = max(diagonal, previous[j], row[-1])
            row.append((matches, columns - 1))
    return row[-1][0] / max(-row[-1][1], 1)


def simulate_relatives(count, seed):
    rng = random.Random(seed)
    sequences = ["".join(random.Random(0).choices("ACGT", k=40))]
    while len(sequences) <= count:
        bases = list(rng.choice(sequences))
        for _ in range(rng.choice([1, 1, 2, 4, 12])):
            position = rng.randrange(len(bases))
            bases[position : position + rng.choice([0, 1, 1, 2])] = rng.choice("ACGTN")
        sequences.append("".join(bases))
    return sequences[1:]


REFERENCES = simulate_relatives(50, 1)
QUERIES = [*simulate_relatives(20, 2), *REFERENCES[:3], "A", "T" * 90]
IDENTITIES = np.array(
    [[compute_naive_identity(query, reference) for reference in REFERENCES] for query in QUERIES]
)


def test_global_identity_equals_naive_dynamic_programming():
    left = np.repeat(np.array(QUERIES, object), len(REFERENCES))
    right = np.tile(np.array(REFERENCES, object), len(QUERIES))
    assert compute_global_identities(left, right).tolist() == IDENTITIES.ravel().tolist()


@pytest.mark.parametrize("min_numba_operations", [0, 10**12])
def test_the_search_equals_comparing_all_pairs(monkeypatch, min_numba_operations):
    monkeypatch.setattr(neighbour_index, "MIN_NUMBA_OPERATIONS", min_numba_operations)
    monkeypatch.setattr(neighbour_index, "PAIR_BATCH_SIZE", 200)
    monkeypatch.setattr(neighbour_index, "MIN_SCAN_BATCH_SIZE", 9)
    index, highest = NeighbourIndex(REFERENCES), IDENTITIES.max(axis=1)
    for hits, min_identities in (
        (index.find_nearest(QUERIES, 2), highest),
        (index.find_within(QUERIES, highest * 0.9), highest * 0.9),
    ):
        expected = np.nonzero(min_identities[:, None] <= IDENTITIES)
        assert np.array_equal((hits.query_indices, hits.reference_indices), expected)
        assert np.array_equal(hits.identities, IDENTITIES[expected])
        assert hits.is_exact.all()


@pytest.mark.parametrize("min_identity", [0.3, 0.7, 0.85])
def test_a_truncated_hit_list_keeps_its_first_and_last(min_identity):
    min_identities = np.full(len(QUERIES), min_identity)
    hits = NeighbourIndex(REFERENCES).find_within(QUERIES, min_identities, sufficient_count=3)
    for query, identities in enumerate(IDENTITIES):
        actual = hits.reference_indices[hits.query_indices == query]
        expected = np.flatnonzero(identities >= min_identity)
        assert set(actual) <= set(expected)
        assert len(actual) >= min(4, len(expected))
        assert [*actual[:1], *actual[-1:]] == [*expected[:1], *expected[-1:]]


def test_a_shortlisted_query_is_marked_as_inexact(monkeypatch):
    monkeypatch.setattr(neighbour_index, "SHORTLIST_SIZE", 5)
    hits = NeighbourIndex(REFERENCES, min_exact_identity=np.inf).find_nearest(QUERIES)
    assert hits.is_exact.any()
    assert not hits.is_exact.all()
    is_exact = hits.is_exact[hits.query_indices]
    expected = IDENTITIES.max(axis=1)[hits.query_indices[is_exact]]
    assert np.array_equal(hits.identities[is_exact], expected)


@pytest.mark.parametrize("reference_count", [5, 3000, 20_001])
def test_pop_nearest_takes_the_lowest_distances_and_the_first_among_equals(reference_count):
    rng = np.random.default_rng(reference_count)
    distances = rng.integers(0, 2000, (6, reference_count)).astype(np.uint16)
    distances[0, 3:], distances[1, -1] = EXCLUDED, 0
    expected = np.argsort(distances, kind="stable")[:, :8]
    expected[np.take_along_axis(distances, expected, 1) == EXCLUDED] = -1
    actual = np.hstack([pop_nearest(distances, 4) for _ in range(2)])
    assert actual[:, :reference_count].tolist() == expected.tolist()
