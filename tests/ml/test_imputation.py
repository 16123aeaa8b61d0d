from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from chispa import assert_df_equality
from pyspark.sql import functions as F
from sklearn.impute import KNNImputer as ScikitImputer

from knnspark import DataError, KNNClassifier, KNNImputer, reference
from tests.frames import points_table, table

NAN = float("nan")


def with_gaps(rows, width, share, seed=0):
    rng = np.random.default_rng(seed)
    points = np.exp(rng.normal(size=(rows, 1)) + rng.normal(size=(rows, width)) / 2)
    return np.where(rng.random(points.shape) < share, np.nan, points * 10.0 ** np.arange(width))


def fill(spark, queries, stored, **params):
    names = [f"x{j}" for j in range(stored.shape[1])]
    model = KNNImputer(inputCols=names, **params).fit(points_table(spark, stored))
    rows = sorted(model.transform(points_table(spark, queries)).collect())
    return np.array([row[1:] for row in rows], float)


def assert_rows(found, spark, schema, rows):
    expected = table(spark, schema, rows)
    assert_df_equality(found, expected, ignore_row_order=True, ignore_nullable=True)


@pytest.mark.parametrize(
    ("metric", "weights"), [("expected", "uniform"), ("nan_euclidean", "distance")]
)
def test_numbers_and_categories_are_filled_as_by_the_reference(spark, plan, metric, weights):
    points = with_gaps(900, 6, 0.25)
    points[:, 5] = (points[:, 5] // 5e4).clip(0, 20)
    points = points[(~np.isnan(points[:, :5])).sum(axis=1) >= 4 - 2 * (np.arange(900) < 200)]
    queries, stored = points[:150], points[200:]

    filled = fill(
        spark, queries, stored, metric=metric, weights=weights, categoricalCols="x5", plan=plan
    )

    scale = np.nanstd(stored, axis=0)
    expected = reference.impute(queries, stored, 5, metric, weights, scale, categorical=[5])
    np.testing.assert_allclose(filled, expected, rtol=1e-9)


def test_it_can_equal_scikit_learn(spark, plan):
    points = with_gaps(400, 4, 0.2) / 10.0 ** np.arange(4)

    filled = fill(spark, points, points, metric="nan_euclidean", scaling="none", plan=plan)

    np.testing.assert_allclose(filled, ScikitImputer().fit_transform(points), rtol=1e-9)


def test_types_are_kept_and_present_cells_never_change(spark, plan):
    schema = "x double, n long, price decimal(6,2), ratio float, open boolean, kind string"
    big = 9007199254740993
    rows = [
        (0.0, 1, Decimal("1.00"), 1.0, True, "a"),
        (1.0, 2, Decimal("1.25"), 2.0, True, "a"),
        (1e9, big, Decimal("9.00"), 9.0, False, "b"),
    ]
    stored = table(spark, schema, [*rows, (0.4, None, None, NAN, None, None)])
    imputer = KNNImputer(inputCols=stored.columns, k=2, filledCol="filled", plan=plan)

    filled = imputer.fit(stored).transform(stored)

    last = (0.4, 2, Decimal("1.13"), 1.5, True, "a", stored.columns[1:])
    assert_rows(filled, spark, schema + ", filled array<string>", [*((*r, []) for r in rows), last])


def test_a_row_with_no_value_gets_the_means_and_an_empty_column_stays(spark, plan, caplog):
    schema = "x double, kind string, empty int"
    rows = [(float(x), kind, None) for x, kind in enumerate("abbcb")]
    imputer = KNNImputer(inputCols=["x", "kind", "empty"], k=1, plan=plan)

    model = imputer.fit(table(spark, schema, rows))
    filled = model.transform(table(spark, schema, [(None, None, None), (None, None, 7)]))

    assert_rows(filled, spark, schema, [(2.0, "b", None), (2.0, "b", 7)])
    assert model.emptyColumns == ["empty"]
    assert "'empty' has no value in the stored rows" in caplog.text


def test_donors_come_from_the_rows_group(spark, plan, caplog):
    schema = "day int, x double, y double, kind string"
    stored = [(1, 0.0, 10.0, "a"), (1, 2.0, 30.0, "b"), (1, 4.0, 20.0, "b"), (2, 0.0, None, "c")]
    queries = [
        (1, 0.0, None, "a"),
        (1, None, None, None),
        (2, 0.0, None, None),
        (3, 0.0, None, None),
    ]
    imputer = KNNImputer(inputCols=["x", "y", "kind"], groupCols="day", k=1, plan=plan)

    filled = imputer.fit(table(spark, schema, stored)).transform(table(spark, schema, queries))

    expected = [(1, 0.0, 10.0, "a"), (1, 2.0, 20.0, "b"), (2, 0.0, None, "c"), queries[3]]
    assert_rows(filled, spark, schema, expected)
    assert "'y' has no value in some groups" in caplog.text


def test_guesses_never_donate(spark, plan):
    schema = "x int, y int, filled array<string>"
    rows = [(0, 10, None), (9, 999, ["Y"]), (8, None, ["x"]), (1, 10, [])]
    history = table(spark, schema, rows)
    imputer = KNNImputer(inputCols=["x", "y"], k=1, filledCol="filled", plan=plan)

    filled = imputer.fit(history).transform(history.where("x > 5"))

    assert_rows(filled, spark, schema, [rows[1], (8, 10, ["x", "y"])])


def test_output_columns_leave_the_inputs_alone(spark):
    rows = table(spark, "`a.b` int, y int", [(1, 5), (2, None)])
    imputer = KNNImputer(inputCols=["a.b", "Y"], outputCols=["a.b", "y filled"])

    filled = imputer.fit(rows).transform(rows)

    assert filled.columns == ["a.b", "y", "y filled"]
    assert filled.collect() == [(1, 5, 5), (2, None, 5)]
    with pytest.raises(DataError, match="output column 'y' exists already"):
        imputer.setOutputCols(["y", "z"]).fit(rows).transform(rows)


def test_a_table_with_no_gaps_is_unchanged(spark, plan):
    rows = spark.range(20).selectExpr("id", "id * 2 as x")

    filled = KNNImputer(inputCols=["id", "x"], plan=plan).fit(rows).transform(rows)

    assert sorted(filled.collect()) == rows.collect()


def test_check_tells_a_column_that_can_be_filled_from_noise(spark, plan):
    rng = np.random.default_rng(0)
    x = rng.normal(size=600)
    columns = {
        "x": x,
        "twin": 2 * x,
        "sign": np.where(x > 0, "up", "down"),
        "noise": rng.normal(size=600),
    }
    rows = spark.createDataFrame(pd.DataFrame(columns))

    model = KNNImputer(inputCols=rows.columns, k=1, plan=plan).fit(rows)
    errors = model.check(rows, rows=300).set_index("column")

    assert errors.cells.tolist() == [300] * 4
    assert errors.measure["sign"] == "error rate"
    assert (errors.error < errors.meanError / 5).tolist() == [True, True, True, False]
    assert errors.error["noise"] > errors.meanError["noise"] == pytest.approx(1, abs=0.15)


@pytest.mark.parametrize(
    ("column", "message"),
    [("array(1)", "'x' is array<int>, but only numbers"), ("double('inf')", "'x' has an infinite")],
)
def test_columns_that_cannot_be_filled(spark, column, message):
    with pytest.raises(DataError, match=message):
        KNNImputer(inputCols="x").fit(spark.range(1).withColumn("x", F.expr(column)))


def test_a_row_with_a_gap_still_gets_scored(spark, plan):
    stored = spark.range(40).selectExpr(
        "id as x", "if(id = 30, null, id) as twin", "'same' as kind", "if(id < 20, 'low', 'high') y"
    )
    schema = "n int, a double, b double, kind string"
    rows = [(1, None, 35.0, "same"), (2, 3.0, float("inf"), None), (3, 30.0, NAN, "same")]
    features = ["x", "twin", "kind"]
    classifier = KNNClassifier(
        featuresCol=features, labelCol="y", handleInvalid="impute", plan=plan
    )

    model = classifier.setProbabilityCol("").fit(stored)
    scored = model.setFeaturesCol(["a", "b", "kind"]).transform(table(spark, schema, rows))

    expected = [(*row, label) for row, label in zip(rows, ["high", "low", "high"], strict=True)]
    assert str(sorted(map(tuple, scored.collect()))) == str(expected)
    assert (model.storedRows, model.skippedRows) == (40, 0)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "share", "most"),
    [
        ("diamonds", 0.1, 0.43),
        ("diamonds", 0.3, 0.49),
        ("california_housing", 0.1, 0.49),
        ("california_housing", 0.3, 0.64),
        ("wholesale_customers", 0.1, 0.9),
        ("wholesale_customers", 0.3, 1.0),
    ],
)
def test_errors_on_public_tables(spark, public_data, name, share, most):
    """In standard deviations. The figures are printed for docs/benchmarks.md."""
    truth = (
        pd.read_csv(public_data / f"{name}.csv").select_dtypes("number").dropna().to_numpy(float)
    )
    truth = truth / truth.std(axis=0)

    def error(metric, seed):
        hidden = np.random.default_rng(seed).random(truth.shape) < share
        points = np.where(hidden, np.nan, truth)
        return np.sqrt(np.mean((fill(spark, points, points, metric=metric) - truth)[hidden] ** 2))

    # A single hidden outlier moves the error, so several draws are averaged.
    expected, nan_euclidean = (
        np.mean([error(metric, seed) for seed in range(4)])
        for metric in ("expected", "nan_euclidean")
    )

    print(f"{name}, {share:.0%} hidden: {expected:.3f}, and {nan_euclidean:.3f} by nan_euclidean")
    assert expected < min(most, nan_euclidean)


def test_a_long_code_is_filled_to_its_last_digit(spark):
    rows = table(spark, "x int, cell long", [(1, 617700169958293503), (2, None)])

    filled = KNNImputer(inputCols=["x", "cell"], categoricalCols="cell").fit(rows).transform(rows)

    assert [row.cell for row in filled.collect()] == [617700169958293503] * 2
