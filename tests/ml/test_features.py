"""Kinds of feature, their scaling, and invalid values."""

from decimal import Decimal

import pytest
from pyspark.ml.linalg import Vectors, VectorUDT
from pyspark.sql import functions as F
from pyspark.sql import types as T
from scipy import sparse

from knnspark import DataError, KNNRegressor, NearestNeighbors
from knnspark.errors import worker_errors_unwrapped
from tests.comparisons import assert_true_neighbors
from tests.frames import neighbors_of, table

VECTORS = T.StructType([T.StructField("id", T.IntegerType()), T.StructField("x", VectorUDT())])


def test_auto_scales_scalars_and_leaves_arrays_alone(spark, plan):
    schema = "id int, flag boolean, price decimal(9,2), x array<long>"
    stored = table(spark, schema, [(1, False, Decimal(0), [0]), (2, True, Decimal("0.50"), [1])])
    features = ["flag", "price", "x"]

    found = neighbors_of(stored, stored, plan, featuresCol=features, scaling="auto")

    assert found[0] == [(1, 0), (2, (4 + 4 + 1) ** 0.5)]


def test_constant_and_tiny_columns(spark, plan):
    stored = spark.range(2).selectExpr("id", "0.7d as same", "2e-20 + id * 1e-22 as tiny")
    queries = stored.withColumn("same", F.lit(1.7))

    found = neighbors_of(queries, stored, plan, featuresCol=["same", "tiny"], scaling="auto")

    assert found[0] == [(0, pytest.approx(1)), (1, pytest.approx(5**0.5))]


def test_dense_and_sparse_vectors_mix_and_match_arrays(spark, plan):
    vectors = [Vectors.dense(3, 0, 4), Vectors.sparse(3, {1: 2}), Vectors.sparse(3, {}), None]
    stored = table(spark, VECTORS, list(enumerate(vectors)))
    queries = table(spark, "x array<int>", [([0, 0, 0],)])

    assert neighbors_of(queries, stored, plan, handleInvalid="keep") == [[(2, 0), (1, 2), (0, 5)]]


@pytest.mark.parametrize("metric", ["cosine", "euclidean"])
def test_wide_sparse_vectors(spark, plan, metric):
    used = sparse.random(150, 60, 0.08, "csr", random_state=0)
    vectors = [Vectors.sparse(2**18, 4000 * row.indices, row.data) for row in used.sorted_indices()]
    documents = table(spark, VECTORS, list(enumerate(vectors)))

    found = neighbors_of(documents, documents, plan, metric=metric)

    pairs = [tuple(zip(*listed, strict=True)) for listed in found]
    assert_true_neighbors(pairs, used.toarray(), used.toarray(), 5, metric)


def test_text_is_a_category_and_an_unseen_one_is_equally_far_from_all(spark, plan):
    stored = table(spark, "id int, x string", [(1, "a"), (2, "b"), (3, None)])
    queries = table(spark, "id int, x string", [(1, "new"), (2, None)])

    unseen, null = map(sorted, neighbors_of(queries, stored, plan, scaling="auto"))

    assert unseen == [(1, 1), (2, 1), (3, 1)]
    assert null == [(1, 2**0.5), (2, 2**0.5), (3, 0)]


def test_numbers_as_text_are_never_silently_categories(spark, plan):
    stored = table(spark, "id int, x string", [(1, "12"), (2, "7"), (3, "n/a")])

    with pytest.raises(DataError, match=r"'x' is text that holds numbers.*'n/a'"):
        neighbors_of(stored, stored, plan)
    assert neighbors_of(stored, stored, plan, categoricalCols="X", k=1)[1] == [(2, 0)]


@pytest.mark.parametrize(
    ("schema", "values", "message"),
    [
        ("array<int>", [[1, 2], [1, 2, 3]], "'x' has rows of length 2 and of length 3"),
        ("array<int>", [[1, 2], [1, None]], "'x' has a null or NaN in the stored rows"),
        ("double", [1.0, float("inf")], "'x' has an infinite value in the stored rows"),
    ],
)
def test_bad_stored_values_fail_at_fit(spark, plan, schema, values, message):
    stored = table(spark, f"id int, x {schema}", list(enumerate(values)))

    with pytest.raises(DataError, match=message):
        NearestNeighbors(featuresCol="x", idCol="id", plan=plan).fit(stored)


def test_an_invalid_query_is_an_error(spark, plan):
    rows = table(spark, "id int, x int", [(1, 1), (2, None)])

    with (
        pytest.raises(DataError, match="'x' has a null or NaN in the queries"),
        worker_errors_unwrapped(),
    ):
        neighbors_of(rows, rows.dropna(), plan)


def test_keep_leaves_invalid_rows_out_and_returns_invalid_queries(spark, plan, caplog):
    nan = float("nan")
    rows = [
        (0, 0.0, 5.0),
        (1, 2.0, 7.0),
        (2, None, 1.0),
        (3, nan, 1.0),
        (4, 1e9, None),
        (5, 1e9, nan),
    ]
    stored = table(spark, "id int, x double, y double", rows)
    regressor = KNNRegressor(featuresCol="x", labelCol="y", neighborsCol="why", plan=plan)

    with pytest.raises(DataError, match="Label 'y' is null"):
        regressor.fit(stored.where("id > 3"))
    model = regressor.setHandleInvalid("keep").fit(stored)
    scored = sorted(model.transform(stored).collect())

    assert (model.storedRows, model.skippedRows) == (2, 4)
    assert "Left out 4 stored rows" in caplog.text
    assert [row.prediction for row in scored] == [6, 6, None, None, 6, 6]
    assert [neighbor.distance for neighbor in scored[0].why] == [0, 2]
    assert scored[2].why is None


def test_only_invalid_rows(spark, plan):
    rows = table(spark, "id int, x int", [(1, 1), (2, None)])
    invalid = rows.where("id = 2")

    assert neighbors_of(invalid, rows, plan, handleInvalid="keep") == [None]
    with pytest.raises(DataError, match="All 1 stored rows have a null"):
        neighbors_of(rows, invalid, plan, handleInvalid="keep")


@pytest.mark.parametrize(
    ("features", "metric", "message"),
    [
        (["day"], "euclidean", "'day' is date, which can't be a feature"),
        (["lat", "LAT"], "euclidean", "'lat' is listed twice"),
        (["wide"], "euclidean", "20,000 dimensions, and the limit is 16,384"),
        (["storeLon", "lat"], "haversine", "Swap them"),
        (["far", "storeLon"], "haversine", "'far' has the value 91.0, but a latitude"),
        (["lat"], "haversine", "takes two numbers"),
    ],
)
def test_unusable_features(spark, features, metric, message):
    stored = spark.range(1).selectExpr(
        "id", "current_date() day", "1 lat", "2 storeLon", "91 far", "sequence(1, 20000) wide"
    )

    with pytest.raises(DataError, match=message):
        NearestNeighbors(featuresCol=features, idCol="id", metric=metric).fit(stored)


def test_queries_must_have_the_stored_kind_of_feature(spark):
    stored = table(spark, "id int, x int", [(1, 1)])

    with pytest.raises(DataError, match="'x' is string in the queries"):
        neighbors_of(table(spark, "x string", [("1",)]), stored, "auto")


@pytest.mark.parametrize("kind", ["double", "decimal(20,2)", "string"])
def test_a_code_matches_whatever_its_type(spark, kind):
    stored = table(spark, "id int, x long", [(1, 12345678900), (2, 0)])
    queries = stored.withColumn("x", F.col("x").cast(kind))

    assert neighbors_of(queries, stored, "auto", categoricalCols="x", k=1) == [[(1, 0)], [(2, 0)]]


def test_an_untyped_null_is_a_null_category_and_a_null_group(spark):
    rows = [(1, None, None), (2, "a", None), (3, None, 5)]
    stored = table(spark, "id int, x string, day int", rows)
    queries = spark.range(1).selectExpr("id", "null as x", "null as day")

    assert neighbors_of(queries, stored, "auto", groupCols="day") == [[(1, 0), (2, 2**0.5)]]


def test_a_few_words_do_not_make_numbers_a_category(spark):
    values = ["0", "1"] * 10 + ["n/a", "", "?"]
    stored = table(spark, "id int, x string", list(enumerate(values)))

    with pytest.raises(DataError, match="'x' is text that holds numbers"):
        neighbors_of(stored, stored, "auto")
