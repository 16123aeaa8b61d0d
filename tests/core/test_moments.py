import statistics

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from knnspark.core.moments import Moments

columns = st.lists(st.floats(-1e300, 1e300), min_size=1, max_size=30)


def moments_of(values):
    return Moments.of(np.array(values, float).reshape(-1, 1), np.arange(1))


@given(columns)
def test_statistics_are_exact(values):
    moments = moments_of(values)

    assert moments.means()[0] == statistics.mean(values)
    np.testing.assert_allclose(moments.deviations(), statistics.pstdev(values), 1e-15, 1e-322)
    assert (moments.low[0], moments.high[0]) == (min(values), max(values))


@given(columns, st.integers(0, 30))
def test_parts_add_up_to_the_same_bits(values, cut):
    whole, parts = moments_of(values), moments_of(values[cut:]) + moments_of(values[:cut])

    assert (parts.means(), parts.deviations()) == (whole.means(), whole.deviations())


def test_a_constant_column_has_no_residue():
    assert moments_of([0.7] * 1001).deviations() == 0


def test_gaps_and_other_columns_are_left_out():
    points = np.tile([[1.0], [np.nan], [3.0]], 40) * np.arange(40)

    moments = Moments.of(points, np.arange(3, 40))

    assert moments.counts.tolist() == [2] * 37
    assert moments.deviations().tolist() == list(range(3, 40))
