import base64
import html
import re
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from pyspark.ml.linalg import Vectors

from knnspark import KNNClassifier, KNNRegressor, KNNSparkError, tune
from knnspark.ml.report import Report, figures, require_extra
from knnspark.ml.report.confusion import Confusion
from tests.frames import points_table

MARKUP = "<script>$x^$&"


def words_of(page):
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", page)).split())


def text_of_picture(address):
    return "".join(ElementTree.fromstring(base64.b64decode(address.partition(",")[2])).itertext())


def test_the_report_on_classes_is_one_page_that_keeps_text_as_text(spark, tmp_path):
    points = np.random.default_rng(0).normal(size=(300, 2))
    points[0] = (4, 0)
    labels = np.where(points[:, 0] > 0, MARKUP, "left")
    labels[0] = "left"
    rows = points_table(spark, points, y=labels).withColumnRenamed("x0", MARKUP)
    estimator = KNNClassifier(featuresCol=[MARKUP, "x1"], labelCol="y", idCol="id")
    stored, validation, test = (rows.where(f"id % 5 {part}") for part in ("< 3", "= 3", "= 4"))
    result = tune(estimator, stored, range(1, 12), validation=validation, test=test)

    report = result.report(tmp_path / "new" / "report.html")

    page, words = (tmp_path / "new" / "report.html").read_text("utf-8"), words_of(report.html)
    assert page == report.html
    assert "<script" not in page
    assert f"k = {result.best.getK()} Test balanced accuracy {result.testScore:.3f}" in words
    assert "Always the majority class 0.500" in words
    assert f"x1 left {MARKUP} 0 of 15 0 4 0" in words, "the mislabelled row comes first"
    pictures = re.findall(r'(?:src|href)="([^"]*)"', page)
    assert [address[:19] for address in pictures] == ["data:image/svg+xml;"] * 3
    assert MARKUP in text_of_picture(pictures[1])


@pytest.mark.slow
def test_the_report_on_numbers_says_what_recall_costs(spark):
    random = np.random.default_rng(0)
    points = random.normal(size=(600, 40))
    rows = spark.createDataFrame(
        [(i, Vectors.dense(point), float(point[0])) for i, point in enumerate(points)],
        ["id", "features", "label"],
    )
    result = tune(
        KNNRegressor(recall=0.8), rows.where("id < 500"), [3, 9], validation=rows.where("id >= 500")
    )
    words = words_of(result.report().html)
    assert "Residuals" in words
    assert "Linear regression scores better here" in words
    assert re.search(r"recall = 0.8 [\d.]+% [\d.]+ exact 100.0% [\d.]+", words)
    assert "bunch" in words


@pytest.mark.slow
def test_the_report_on_a_table_with_gaps_counts_them(spark, public_data):
    rows = spark.read.csv(str(public_data / "titanic.csv"), header=True, inferSchema=True)
    gaps = pd.read_csv(public_data / "titanic.csv").age.isna().sum()
    estimator = KNNClassifier(
        featuresCol=["sex", "age", "fare", "deck"], labelCol="survived", handleInvalid="keep"
    )
    words = words_of(tune(estimator, rows, range(1, 20), folds=2).report().html)
    assert f"{gaps} validation rows had no label or no prediction" in words
    assert f"All {891 - gaps} validation rows" in words


def test_precision_and_recall_stay_right_when_rare_classes_are_pooled():
    labels = np.array(["big"] * 4 + [f"c{i:02}" for i in range(12)], object)
    predictions = np.array(["big"] * 3 + ["c00"] * 2 + ["big"] * 11, object)
    confusion = Confusion.of(labels, predictions)
    assert confusion.classes[:2] == ["big", "c00"]
    assert confusion.counts.shape == (11, 11)
    np.testing.assert_allclose(confusion.recall[[0, 1, 2, 10]], [3 / 4, 1, 0, np.nan])
    np.testing.assert_allclose(confusion.precision[[0, 1, 2]], [3 / 14, 1 / 2, np.nan])


def test_any_column_name_can_label_an_axis():
    picture = figures.residuals(np.arange(5.0), np.ones(5), "売上\x00$\\frac$")
    assert "売上 $\\frac$" in text_of_picture(picture)


def test_a_notebook_gets_the_page_in_a_frame():
    framed = re.search(r'<iframe .*srcdoc="([^"]*)"', Report('<p class="a">&amp;')._repr_html_())
    assert html.unescape(framed[1]) == '<p class="a">&amp;'


def test_a_missing_extra_is_named():
    with pytest.raises(KNNSparkError, match=r"needs absent_module.*knnspark\[report\]"):
        require_extra("The report", "absent_module")
