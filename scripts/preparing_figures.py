"""Prints the figures of docs/preparing.md: what SMOTE and a learned metric do on synthetic stores.

python -m scripts.preparing_figures [smote | classes | numbers ...]
"""

import sys
from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
from pyspark.sql import DataFrame, SparkSession
from sklearn import metrics

from knnspark import KNNClassifier, KNNRegressor, synthetic

STORED_ROWS, QUERIES = 20_000, 5_000
NOISE = [f"noise{i}" for i in range(20)]

Predict = Callable[[Any], tuple[pd.Series, pd.Series]]
Figures = Iterator[tuple[str, dict[str, float]]]


def stores(rows: int, seed: int) -> pd.DataFrame:
    """With columns of noise, and a numeric label: the logarithm of all sales."""
    table = synthetic.stores(rows, seed)
    table[NOISE] = np.random.default_rng([seed, 1]).normal(size=(rows, len(NOISE)))
    return table.assign(size=np.log(table[list(synthetic.PRODUCTS)].sum(axis=1)))


def saved(spark: SparkSession, table: pd.DataFrame, path: Path) -> DataFrame:
    table.to_parquet(path)
    return spark.read.parquet(str(path))


def predicted(estimator: Any, stored: DataFrame, new: DataFrame) -> tuple[pd.Series, pd.Series]:
    """The labels of the new stores, and the predictions for them."""
    label = estimator.getLabelCol()
    scored = estimator.fit(stored).transform(new).select(label, "prediction").toPandas()
    return scored[label], scored["prediction"]


def smote(predict: Predict) -> Figures:
    knn = KNNClassifier(featuresCol=synthetic.FEATURES, labelCol="traffic")
    for k, balance in product((5, 25), ("none", "smote")):
        truth, guess = predict(knn.setParams(k=k, balance=balance))
        scores = {
            "recall of High": metrics.recall_score(truth == "High", guess == "High"),
            "precision of High": metrics.precision_score(truth == "High", guess == "High"),
            "balanced accuracy": metrics.balanced_accuracy_score(truth, guess),
            "accuracy": metrics.accuracy_score(truth, guess),
        }
        yield f"k={k}, balance={balance}", scores


def classes(predict: Predict) -> Figures:
    return _with_noise(predict, KNNClassifier(labelCol="traffic"), metrics.accuracy_score)


def numbers(predict: Predict) -> Figures:
    return _with_noise(predict, KNNRegressor(labelCol="size"), metrics.r2_score)


def _with_noise(predict: Predict, knn: Any, score: Callable[..., float]) -> Figures:
    for noise, learn in [([], False), (NOISE, False), (NOISE, True)]:
        knn.setParams(featuresCol=synthetic.FEATURES + noise, learnMetric=learn)
        name = f"{len(noise)} noise columns, learnMetric={learn}"
        yield name, {score.__name__: score(*predict(knn))}


def main() -> None:
    parts = {part.__name__: part for part in (smote, classes, numbers)}
    spark = SparkSession.builder.config("spark.ui.showConsoleProgress", "false").getOrCreate()
    with TemporaryDirectory() as folder:
        stored = saved(spark, stores(STORED_ROWS, seed=1), Path(folder, "stored"))
        new = saved(spark, stores(QUERIES, seed=2), Path(folder, "new"))
        for part in sys.argv[1:] or parts:
            for name, scores in parts[part](partial(predicted, stored=stored, new=new)):
                print(f"{name}:", ", ".join(f"{key} {value:.3f}" for key, value in scores.items()))


if __name__ == "__main__":
    main()
