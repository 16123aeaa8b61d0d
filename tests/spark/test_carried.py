"""A query's own columns, and the values that a neighbour brings, arrive as they left."""

import random

import pytest
from chispa import assert_df_equality
from pyspark.ml.linalg import Vectors
from pyspark.sql import functions as F

from knnspark import DataError, KNNClassifier, KNNRegressor, NearestNeighbors
from tests.frames import table

AWKWARD = {
    "big": "if(x = 1, null, 9007199254740993L + x)",
    "exact": "cast('12345678901234567890.123456789012345678' as decimal(38, 18))",
    "late": "timestamp'9999-12-31 23:59:59.999999Z'",
    "twice": "timestamp'2026-10-25 00:30:00Z' + make_dt_interval(0, int(x))",
    "naive": "timestamp_ntz'2026-03-29 02:30:00'",
    "lookup": "map('a', array(x, null))",
    "nested": "named_struct('a', cast(null as int), 'b', x'007f')",
    "zero": "double('-0.0')",
}


def awkward_rows(spark, **more):
    vectors = [(0, Vectors.dense(1, 2)), (1, None), (2, Vectors.sparse(2, {1: 3}))]
    columns = {name: F.expr(sql) for name, sql in (AWKWARD | more).items()}
    return table(spark, ["x", "vector"], vectors).withColumns(columns)


def as_text(rows):
    return rows.select(*(F.col(name).cast("string") for name in rows.columns))


def test_carried_columns_are_unchanged(spark, plan):
    queries = awkward_rows(
        spark, months="interval '1-2' year to month", empty="array()", void="null"
    )
    queries = queries.withMetadata("big", {"comment": "kept"})
    model = KNNRegressor(featuresCol="x", labelCol="big", plan=plan).fit(queries.where("x != 1"))

    carried = model.transform(queries).drop("prediction")

    assert carried.dtypes == queries.dtypes
    assert carried.schema["big"].metadata == {"comment": "kept"}
    assert_df_equality(
        as_text(carried),
        as_text(queries),
        ignore_row_order=True,
        ignore_nullable=True,
        ignore_metadata=True,
    )


def test_ids_and_included_columns_are_unchanged(spark, plan):
    rows = awkward_rows(spark)
    included = [name for name in rows.columns if name != "big"]
    search = NearestNeighbors(featuresCol="x", idCol="big", includeCols=included, k=1, plan=plan)

    found = search.fit(rows).transform(rows.select("x")).select(F.inline("neighbors"))

    found = found.withColumnRenamed("id", "big").select(*rows.columns)
    assert found.dtypes == rows.dtypes
    assert_df_equality(as_text(found), as_text(rows), ignore_row_order=True, ignore_nullable=True)


def test_awkward_and_repeated_names(spark, plan):
    names = ["a.b", "net sales", "a`b", "distance", "id", "Fresh"]
    stored = table(spark, names, [(1, 1, 1, 1, 1, 1), (2, 2, 2, 2, 2, 2)])
    queries = stored.select("*", F.lit(7).alias("twin"), F.lit(8).alias("twin"))
    classifier = KNNClassifier(
        featuresCol=["a.b", "a`b", "distance", "FRESH"], labelCol="net sales", idCol="id", k=1,
        includeCols="a.b", neighborsCol="near.by", probabilityCol="", plan=plan,
    )  # fmt: skip

    scored = classifier.fit(stored).transform(queries)

    assert scored.columns == [*names, "twin", "twin", "prediction", "near.by"]
    assert min(scored.collect()) == (1, 1, 1, 1, 1, 1, 7, 8, 1, [(1, 0, 1)])


def test_names_that_exist_already(spark):
    rows = table(spark, "id int, x int, Distance int, NEIGHBORS int", [(1, 1, 1, 1)])
    search = NearestNeighbors(featuresCol="x", idCol="id")

    with pytest.raises(DataError, match="output column 'neighbors' exists already"):
        search.fit(rows).transform(rows)
    with pytest.raises(DataError, match="'Distance', but a neighbour has that field already"):
        search.setIncludeCols("Distance").fit(rows)


def test_a_column_that_cannot_travel_is_refused_by_name(spark):
    rows = spark.range(1).selectExpr("id", "array(interval 1 month) as terms")

    with pytest.raises(DataError, match="'terms' is array<interval month>"):
        NearestNeighbors(featuresCol="id", idCol="id").fit(rows).transform(rows)


def test_queries_that_differ_on_every_read_get_their_own_answers(spark, plan):
    stored = spark.range(1000).selectExpr("id as x", "id as y")
    draw = F.udf(lambda: random.randrange(1000), "long").asNondeterministic()
    queries = (
        spark.range(600).sample(0.5).select(draw().alias("x"), F.monotonically_increasing_id())
    )

    scored = (
        KNNRegressor(featuresCol="x", labelCol="y", k=1, plan=plan).fit(stored).transform(queries)
    )

    rows = scored.collect()
    assert len(rows) > 200
    assert [row.prediction for row in rows] == [row.x for row in rows]
