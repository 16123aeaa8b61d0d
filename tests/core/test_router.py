import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from knnspark import reference
from knnspark.core.router import Router
from knnspark.core.tables import Queries
from tests.searching import awkward_points, make_metric, make_rows


def visits(router, queries):
    visited = np.zeros((len(queries), router.shards), bool)
    for shard, members in router.crossings(queries):
        visited[members, shard] = True
    return visited


@pytest.mark.parametrize("name", ["euclidean", "manhattan", "chebyshev", "cosine"])
@given(
    rng=st.integers(0, 2**32).map(np.random.default_rng),
    width=st.sampled_from([1, 3, 30]),
    groups=st.sampled_from([1, 2, 50]),
)
def test_every_row_within_the_bound_is_in_a_crossed_shard(name, rng, width, groups):
    points, group_of = awkward_points(rng, 630, width), rng.integers(groups, size=630)
    rows, metric = make_rows(points[30:], group_of[30:], np.arange(600)), make_metric(name, width)
    router = Router.fit(rows.take(np.arange(200)), metric, 13)
    distances = reference.distances(points[:30], points[30:], name)
    radii = np.sort(distances)[:, 5].clip(0)

    visited = visits(router, Queries.of(points[:30], group_of[:30], bounds=metric.score_at(radii)))

    needed = (distances <= radii[:, None]) & (group_of[:30, None] == rows.groups)
    assert visited[:, router.shards_of(rows)][needed].all()


@pytest.mark.parametrize("skew", ["none", "one point", "one group", "few values"])
def test_shards_are_even(skew):
    rng = np.random.default_rng(0)
    points, groups = np.exp(rng.normal(size=(80_000, 4))), np.zeros(80_000, int)
    if skew == "one point":
        points[::2] = 1
    if skew == "one group":
        groups[::2] = rng.integers(-(2**60), 2**60, 40_000)
    if skew == "few values":
        points = points.round().clip(0, 2)
    rows = make_rows(points, groups, np.arange(80_000))

    router = Router.fit(rows.take(np.arange(8_000)), make_metric("euclidean", 4), 20)

    assert router.shards == 20
    assert np.bincount(router.shards_of(rows)).max() < 1.6 * 4_000


def test_most_queries_stay_at_home():
    points = np.random.default_rng(0).random((5_000, 2))
    router = Router.fit(make_rows(points), make_metric("euclidean", 2), 16)
    queries = Queries.of(points, bounds=0.01**2)

    visited = visits(router, queries)

    assert visited[np.arange(5_000), router.homes_of(queries)].all()
    assert visited.sum(axis=1).mean() < 1.2
