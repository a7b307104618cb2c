import numpy as np
import pytest

from fyke.sequence.alphabet import reverse_complement
from fyke.sequence.distance import compute_edit_distances, compute_grouped_edit_distances
from fyke.sequence.identity import compute_barcode_identities
from fyke.sequence.orientation import orient_sequences
from helpers.references import draw_sequence, mutate_sequence

SHORT, LONG = draw_sequence(60, 1), draw_sequence(300, 2)


def compute_identity(query, barcode, open_ended=False):
    pair = np.array([query], object), np.array([barcode], object)
    return compute_barcode_identities(*pair, open_ended)[0]


def substitute_base(sequence, position):
    return sequence[:position] + reverse_complement(sequence[position]) + sequence[position + 1 :]


@pytest.mark.parametrize(
    ("query", "barcode", "expected"),
    [
        pytest.param(substitute_base(SHORT, 30), SHORT, 59 / 60, id="substitution"),
        pytest.param(SHORT[:30] + SHORT[31:], SHORT, 59 / 60, id="deletion"),
        pytest.param(SHORT[:25] + SHORT[35:], SHORT, 50 / 60, id="internal block deletion"),
        pytest.param(LONG[:100] + LONG[130:], LONG, 0.9, id="deletion in a long barcode"),
        pytest.param(SHORT, SHORT[:30] + "N" + SHORT[31:], 1, id="ambiguity code"),
        pytest.param(SHORT, "NN" + SHORT[2:], 1, id="terminal ambiguity codes"),
        pytest.param(f"NN{SHORT}NNN", SHORT, 1, id="padding"),
        pytest.param(SHORT, SHORT[10:], 1, id="truncated record"),
        pytest.param(SHORT[:20], SHORT, 1 / 3, id="too short a fragment"),
        pytest.param(substitute_base(LONG[80:200], 60), LONG, 119 / 120, id="internal fragment"),
        pytest.param(LONG[80:140] + LONG[141:200], LONG, 119 / 120, id="fragment with a deletion"),
        pytest.param(LONG[:270], LONG[30:], 1, id="staggered overlap"),
    ],
)
def test_identity_counts_differences_but_not_overhangs(query, barcode, expected):
    assert compute_identity(query, barcode) == pytest.approx(expected)


@pytest.mark.parametrize("strand", [SHORT, reverse_complement(SHORT)])
def test_a_raw_window_may_end_early_or_late_on_either_strand(strand):
    assert compute_identity(strand[:30], SHORT, open_ended=True) == 1
    window = substitute_base(strand, 10) + draw_sequence(40, 3)
    assert compute_identity(window, SHORT, open_ended=True) == pytest.approx(59 / 60)
    assert compute_identity(strand[:10], SHORT, open_ended=True) <= 1 / 2


def test_unrelated_sequences_have_a_low_identity_whatever_their_length():
    queries = np.array(["", "N" * 60, *(draw_sequence(n, n + 5) for n in range(5, 600, 7))], object)
    for barcode in (SHORT, LONG):
        identities = compute_barcode_identities(queries, np.full(len(queries), barcode, object))
        assert 0 <= identities.min() <= identities.max() < 0.7


def test_a_query_is_reversed_only_if_that_strand_alone_is_related():
    def search(sequences):
        return np.array([compute_identity(sequence, LONG) for sequence in sequences])

    relative, unrelated = mutate_sequence(LONG, 30), draw_sequence(300, 4)
    queries = [unrelated, reverse_complement(relative), LONG]
    orientation = orient_sequences(queries, search, lambda identities: identities)
    assert orientation.sequences == [unrelated, relative, LONG]
    assert orientation.is_reversed.tolist() == [False, True, False]
    identities = np.concatenate(orientation.results)[orientation.rows]
    assert identities.tolist() == search(orientation.sequences).tolist()


@pytest.mark.parametrize("threads", [1, 3])
def test_grouped_edit_distances_equal_pairwise_ones(threads):
    queries = np.array([LONG, SHORT, "", LONG[50:]], object)
    targets = np.array([mutate_sequence(LONG, n, n)[n // 7 :] for n in range(0, 200, 5)], object)
    offsets = np.array([0, 25, 25, 27, 40])
    expected = compute_edit_distances(np.repeat(queries, np.diff(offsets)), targets)
    actual = compute_grouped_edit_distances(queries, targets, offsets, threads)
    assert actual.tolist() == expected.tolist()
