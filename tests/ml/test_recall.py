import numpy as np
import pandas as pd
import pytest

from knnspark import NearestNeighbors, reference


def vectors(spark, points):
    rows = pd.DataFrame({"id": range(len(points)), "x": points.tolist()})
    return spark.createDataFrame(rows, "id long, x array<double>")


@pytest.mark.parametrize("hashing", ["kmeans", "hyperplane", "tree"])
def test_the_target_holds_for_new_and_for_far_queries(spark, plan, hashing):
    rng = np.random.default_rng(0)
    stored, new = rng.normal(size=(9000, 24)), rng.normal(size=(300, 24))
    queries = np.concatenate([new, 30 * new + 100])
    search = NearestNeighbors(featuresCol="x", idCol="id", k=10, recall=0.9, hashing=hashing)

    model = search.setPlan(plan).fit(vectors(spark, stored))
    rows = sorted(model.transform(vectors(spark, queries)).collect())

    found = np.array([row.neighbors for row in rows])
    truth = reference.distances(queries, stored)
    np.testing.assert_allclose(
        found[..., 1], np.take_along_axis(truth, found[..., 0].astype(int), 1)
    )
    right = found[..., 1] <= np.sort(truth)[:, 9:10] * (1 + 1e-12)
    assert model.measuredRecall >= 0.9
    assert right[:300].mean() == pytest.approx(model.measuredRecall, abs=0.03)
    assert right[300:].mean() > 0.88
    # A tree's boxes say little in 24 dimensions, so it may have to stay nearly exact.
    assert hashing == "tree" or model.measuredRecall < 0.97


def test_with_too_few_rows_to_measure_the_search_is_exact(spark):
    rows = spark.range(20)
    search = NearestNeighbors(featuresCol="id", idCol="id")

    assert search.fit(rows).measuredRecall is None
    assert search.setRecall(0.5).fit(rows).measuredRecall == 1
