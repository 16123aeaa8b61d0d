import pytest

from tests.comparisons import assert_true_neighbors, listed_neighbors

QUERIES, STORED = [[0]], [[1], [2], [-2], [3]]


@pytest.mark.parametrize(
    "found", [([0, 1], [1, 2]), ([0, 2], [1, 2]), ([0, 2], [1, 2 + 1e-12])], ids=str
)
def test_either_of_two_tied_rows_passes(found):
    assert_true_neighbors([found], QUERIES, STORED, 2)


@pytest.mark.parametrize(
    ("keys", "distances", "fault"),
    [
        ([0, 1], [1, 2], "has 2 neighbours"),
        ([0, 1, 3], [1, 2, 3], "neighbour 3 at distance 3.0, not 2.0"),
        ([1, 0, 2], [2, 1, 2], "neighbour 1 at distance 2.0"),
        ([0, 1, 2], [1, 2, 2.000001], "neighbour 3 at distance 2.000001"),
        ([0, 1, 2], [1, 2, float("nan")], "distance nan"),
        ([0, 1, 3], [1, 2, 2], "which is at 3.0"),
        ([0, 1, 1], [1, 2, 2], "repeats a row"),
        ([0, 1, 9], [1, 2, 2], "not stored"),
    ],
)
def test_wrong_lists_fail(keys, distances, fault):
    with pytest.raises(AssertionError, match=fault):
        assert_true_neighbors([(keys, distances)], QUERIES, STORED, 3)


def test_the_radius_bounds_the_list_from_both_sides():
    assert_true_neighbors([([0], [1])], QUERIES, STORED, 3, radius=1.5)
    for found in ([], []), ([0, 1], [1, 2]):
        with pytest.raises(AssertionError, match="should have 1"):
            assert_true_neighbors([found], QUERIES, STORED, 3, radius=1.5)


def test_tiny_distances_are_not_all_ties():
    with pytest.raises(AssertionError, match="neighbour 1"):
        assert_true_neighbors([([1], [2e-20])], [[0]], [[1e-20], [2e-20]], 1)


def test_a_missing_answer_fails():
    with pytest.raises(AssertionError, match="0 answers for 1 queries"):
        assert_true_neighbors([], QUERIES, STORED, 1)


def test_lists_are_read_from_rows():
    rows = [{"neighbors": [{"id": "a", "distance": 1.0}]}, {"neighbors": []}]
    assert listed_neighbors(rows) == [(["a"], [1.0]), ([], [])]
