import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from knnspark import reference
from knnspark.core.donors import DONOR_METRICS, nearest_donors
from knnspark.core.index import Index, Recipe
from knnspark.core.tables import Queries
from tests.searching import awkward_points, make_rows


@pytest.mark.parametrize("name", DONOR_METRICS)
@given(
    rng=st.integers(0, 2**32).map(np.random.default_rng),
    size=st.sampled_from([3, 100, 2500]),
    width=st.sampled_from([2, 7, 30]),
    share=st.sampled_from([0.1, 0.6]),
)
def test_each_gap_gets_the_nearest_rows_that_have_its_column(name, rng, size, width, share):
    points = awkward_points(rng, size + 10, width)
    points[1:][rng.random(points[1:].shape) < share] = np.nan
    stored, rows = points[:size], points[size:]
    mean, scale = np.nanmean(stored, axis=0), rng.uniform(0.5, 2, width)
    costs = np.nan_to_num((rows - mean) ** 2 + np.nanvar(stored, axis=0)) / scale**2
    gaps = np.argwhere(np.isnan(rows) & ~np.isnan(rows).all(axis=1, keepdims=True))
    queries = Queries.of(np.column_stack([rows[gaps[:, 0]], costs[gaps[:, 0]], gaps[:, 1]]))
    metric = DONOR_METRICS[name](mean, 1 / scale, np.zeros(0, np.int64))

    index = Index.build(make_rows(stored), Recipe(metric))
    nearest = nearest_donors(index, stored, queries, 4)

    census = reference.Census.of(stored, ())
    for (row, column), donors, scores in zip(gaps, nearest.rows, nearest.scores, strict=True):
        distances = reference.donor_distances(rows[row], stored, census, name, scale)
        distances[np.isnan(stored[:, column])] = np.inf
        np.testing.assert_allclose(np.sqrt(scores)[:size], np.sort(distances)[:4], rtol=1e-4)
        found = donors >= 0
        np.testing.assert_allclose(np.sqrt(scores[found]), distances[donors[found]], rtol=1e-4)
