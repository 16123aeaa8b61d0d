"""Who is a neighbour, and at what distance."""

import numpy as np
import pytest
from chispa import assert_df_equality
from pyspark.sql import functions as F

from knnspark import DataError, NearestNeighbors, reference
from knnspark.core.families import FAMILIES
from tests.comparisons import assert_true_neighbors, listed_neighbors
from tests.frames import neighbors_of, points_table, table

XS = ["x0", "x1", "x2"]


def found_by(model, queries):
    return listed_neighbors(sorted(model.transform(queries).collect()))


@pytest.mark.parametrize(
    ("metric", "p", "scaling"),
    [
        ("euclidean", 2, "standard"),
        ("manhattan", 2, "minmax"),
        ("chebyshev", 2, "none"),
        ("minkowski", 3, "standard"),
        ("cosine", 2, "standard"),
        ("dot", 2, "minmax"),
    ],
)
def test_neighbors_are_the_references(spark, plan, metric, p, scaling):
    points = np.exp(np.random.default_rng(0).normal(size=(700, 3))) * [1, 100, 1e4]
    queries, stored = points[:100], points[100:]
    search = NearestNeighbors(
        featuresCol=XS, idCol="id", metric=metric, p=p, scaling=scaling, plan=plan
    )

    model = search.fit(points_table(spark, stored))

    known = reference.Statistics.of(stored)
    space = {"p": p, "scale": known.scale(scaling), "center": known.center(scaling)}
    found = found_by(model, points_table(spark, queries))
    assert_true_neighbors(found, queries, stored, 5, metric, **space)
    assert model.chosenPlan == plan


def test_haversine_within_a_radius(spark, plan):
    points = np.random.default_rng(0).uniform([40, -180], [90, 180], (500, 2))
    places = points_table(spark, points).toDF("id", "lat", "lon")
    search = NearestNeighbors(
        featuresCol=["lat", "lon"], idCol="id", metric="haversine", radius=200
    )

    found = found_by(search.setPlan(plan).fit(places), places)

    assert_true_neighbors(found, points, points, 5, "haversine", radius=200)
    assert {len(ids) for ids, _ in found} == {1, 2, 3, 4, 5}


def test_float32_rows_far_from_the_origin(spark, plan):
    stored = table(spark, "id int, x array<float>", [(1, [5e4]), (2, [50003.0]), (3, [50010.0])])
    queries = table(spark, "x array<float>", [([50002.0],), ([50010.0],)])

    assert neighbors_of(queries, stored, plan) == [
        [(2, 1), (1, 2), (3, 8)],
        [(3, 0), (2, 7), (1, 10)],
    ]


@pytest.mark.parametrize(
    ("metric", "stored", "query", "expected"),
    [
        ("manhattan", [[1, 1, 3]], [1, 3, 5], [(0, 4)]),
        ("dot", [[1, 0], [10, 5]], [1, 0], [(1, -10), (0, -1)]),
        ("cosine", [[0, 0], [3, 0], [-2, 0]], [1, 0], [(1, 0), (0, 1), (2, 2)]),
        ("cosine", [[3, 1]], [0, 0], [(0, 1)]),
    ],
)
def test_distances_by_hand(spark, plan, metric, stored, query, expected):
    stored = table(spark, "id int, x array<int>", list(enumerate(stored)))
    queries = table(spark, "x array<int>", [(query,)])

    assert neighbors_of(queries, stored, plan, metric=metric) == [expected]


def test_layout_never_changes_the_order_of_ties(spark, plan):
    grid = points_table(spark, np.random.default_rng(0).integers(5, size=(400, 3)))
    shuffled = grid.orderBy(F.rand(1)).repartition(3)
    search = NearestNeighbors(featuresCol=XS, idCol="id", k=13)
    longer = search.fit(grid).transform(grid)

    for hashing in FAMILIES:
        found = search.setParams(k=12, plan=plan, hashing=hashing).fit(shuffled).transform(shuffled)
        assert sorted(found.collect()) == sorted(
            longer.withColumn("neighbors", F.slice("neighbors", 1, 12)).collect()
        )


def test_exclude_self_keeps_a_rows_twins(spark, plan):
    stored = table(spark, "id int, x int", [(1, 7), (2, 7), (3, 7), (None, 9)])
    queries = table(spark, "n int, id long, x int", [(1, 1, 7), (2, 2, 7), (3, 3, 7), (4, None, 9)])

    found = neighbors_of(queries, stored, plan, k=2, excludeSelf=True)

    assert [sorted(pairs) for pairs in found[:3]] == [
        [(2, 0), (3, 0)],
        [(1, 0), (3, 0)],
        [(1, 0), (2, 0)],
    ]
    assert found[3][0] == (None, 0)


def test_query_ids_mean_nothing_by_default(spark, plan):
    stored = table(spark, "id int, x int", [(1, 0), (2, 10)])
    queries = table(spark, "id int, x int", [(1, 1), (1, 1), (2, 10)])

    assert neighbors_of(queries, stored, plan, k=1) == [[(1, 1)], [(1, 1)], [(2, 0)]]


def test_groups_of_two_unknown_and_null(spark, plan):
    schema = "id int, city string, day int, x int"
    others = [(10 + i, "b", 1, i) for i in range(30)]
    stored = [(1, "a", 1, 1), (2, "a", 1, 2), (3, None, 1, 3), (4, "a", None, 4), *others]
    queries = [(1, "a", 1, 0), (2, "z", 1, 0), (3, None, 1, 0), (4, "a", None, 0)]

    found = neighbors_of(
        table(spark, schema.replace("day int", "day long"), queries),
        table(spark, schema, stored),
        plan,
        groupCols=["city", "day"],
    )

    assert found == [[(1, 1), (2, 2)], [], [(3, 3)], [(4, 4)]]


def test_groups_of_another_type_are_refused(spark):
    stored = table(spark, "id int, day int, x int", [(1, 1, 1)])
    queries = stored.withColumn("day", F.col("day").cast("string"))

    with pytest.raises(DataError, match="'day' is string in the queries, but int"):
        neighbors_of(queries, stored, "auto", groupCols="day")


def test_a_row_exactly_at_the_radius_counts(spark, plan):
    stored = table(spark, "id int, x array<double>", [(1, [1.0, 1.0, 1.0]), (2, [1.0, 1.0, 1.001])])
    queries = table(spark, "x array<double>", [([0.0, 0.0, 0.0],)])

    assert neighbors_of(queries, stored, plan, radius=3**0.5) == [[(1, 3**0.5)]]


def test_no_stored_rows(spark, plan):
    with pytest.raises(DataError, match="no stored rows"):
        NearestNeighbors(featuresCol="id", idCol="id", plan=plan).fit(spark.range(0))


def test_no_queries(spark, plan):
    stored = table(spark, "sku string, x int, title string", [("a", 1, "A"), ("b", 2, "B")])
    search = NearestNeighbors(featuresCol="x", idCol="sku", includeCols=["title"], plan=plan)

    found = search.fit(stored).transform(stored.select("x").where("x > 5"))

    schema = "x int, neighbors array<struct<id string, distance double, title string>>"
    assert_df_equality(found, spark.createDataFrame([], schema))
