import numpy as np

from fyke.core import arrays


def test_a_run_ends_where_any_key_changes():
    first, second = np.array([-1, -1, -1, 2]), np.array([5, 5, 6, 6])
    assert arrays.find_run_starts(first).tolist() == [0, 3]
    assert arrays.find_run_starts(first, second).tolist() == [0, 2, 3]
    assert arrays.find_run_starts(first[:0]).tolist() == []


def test_ranges_expand_between_offsets():
    offsets = arrays.compute_offsets(map(len, ["ab", "", "c"]))
    assert offsets.tolist() == [0, 2, 2, 3]
    range_indices, members = arrays.expand_ranges(offsets[:-1] + 10, offsets[1:] + 10)
    assert (range_indices.tolist(), members.tolist()) == ([0, 0, 2], [10, 11, 12])


def test_pairs_of_32_bit_keys_do_not_overflow():
    largest = np.iinfo(np.int32).max
    major, minor = np.int32([largest, 1, largest]), np.int32([largest, 2, largest])
    result = arrays.find_unique_pairs(major, minor)
    assert [array.tolist() for array in result] == [[1, largest], [2, largest], [1, 0, 1]]
