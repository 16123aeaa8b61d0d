import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from knnspark.core.nearest import Nearest

places = st.lists(st.integers(0, 5), max_size=6)


def sorted_places(pairs):
    nearest = Nearest.empty(np.array([np.inf]), 6)
    for place, (score, row) in enumerate(sorted(pairs)):
        nearest.scores[0, place], nearest.keys[0, place], nearest.rows[0, place] = score, row, row
    return nearest


@given(places, places)
def test_absorbing_keeps_the_best_of_both(our_scores, their_scores):
    ours = [(score, 2 * i) for i, score in enumerate(our_scores)]
    theirs = [(score, 2 * i + 1) for i, score in enumerate(their_scores)]

    merged = sorted_places(ours)
    merged.absorb(np.array([0]), sorted_places(theirs))

    np.testing.assert_equal(merged, sorted_places(sorted(ours + theirs)[:6]))
