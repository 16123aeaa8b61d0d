from collections import Counter

import numpy as np
import pandas as pd
import pytest

from knnspark import ParamError, split

WEIGHTS = [0.6, 0.2, 0.2]


def test_parts_are_stratified_disjoint_complete_and_the_same_in_any_layout(spark):
    kinds = ["common"] * 180 + ["rare"] * 15 + [None] * 5
    rows = pd.DataFrame({"id": range(200), "a.b": kinds})
    table = spark.createDataFrame(rows)
    shuffled = spark.createDataFrame(rows.sample(frac=1, random_state=0)).repartition(3)

    parts = [sorted(part.collect()) for part in split(table, WEIGHTS, labelCol="A.B")]

    assert sorted(row for part in parts for row in part) == sorted(table.collect())
    assert [Counter(kind for _, kind in part) for part in parts] == [
        {"common": 108, "rare": 9, None: 3},
        *[{"common": 36, "rare": 3, None: 1}] * 2,
    ]
    again = split(shuffled, WEIGHTS, labelCol="a.b")[1]
    assert sorted(again.collect()) == parts[1]
    assert sorted(split(table, WEIGHTS, labelCol="a.b", seed=2)[1].collect()) != parts[1]


def test_identical_rows_are_shared_out(spark):
    table = spark.range(100).selectExpr("id % 2 as y")
    _, held = split(table, [0.8, 0.2], labelCol="y")
    assert Counter(row.y for row in held.collect()) == {0: 10, 1: 10}


def test_rows_equal_in_by_stay_together_even_if_their_labels_differ(spark):
    table = spark.range(300).selectExpr("id % 100 as store", "id < 110 or id % 100 < 20 as y")
    first, second = (
        Counter(row.store for row in part.collect()) for part in split(table, [4, 1], "y", "store")
    )
    assert (len(first), len(second)) == (80, 20)
    assert set(first.values()) == set(second.values()) == {3}


def test_an_amount_is_stratified_by_tenths(spark):
    _, held = split(spark.range(500).selectExpr("id / 7 as y"), [0.8, 0.2], labelCol="y")
    tenths = np.bincount([round(row.y * 7) // 50 for row in held.collect()])
    assert tenths.tolist() == [10] * 10


@pytest.mark.slow
def test_too_many_classes_are_ignored_and_no_rows_make_empty_parts(spark, monkeypatch):
    monkeypatch.setattr("knnspark.ml.tuning.splitting.MAX_CLASSES", 10)
    table = spark.range(100).selectExpr("string(id) as y")
    assert split(table, [0.7, 0.3], labelCol="y")[1].count() == 30
    assert split(table.limit(0), [1, 1])[1].count() == 0


@pytest.mark.parametrize("weights", [[1], [0.5, 0], [1, float("nan")], 0.8, ["1", "2"]])
def test_bad_weights_are_refused(weights):
    with pytest.raises(ParamError, match="weights must be two or more numbers"):
        split(None, weights)
