"""Predicting a number as the mean over the nearest stored rows."""

from typing import Any

from pyspark.sql import types as T

from knnspark.ml.base import SearchEstimator, SearchModel
from knnspark.ml.params import PredictorParams
from knnspark.spark.answers import Mean
from knnspark.spark.search import Answer


class KNNRegressionModel(PredictorParams, SearchModel):
    """Adds `prediction`, a double."""

    def _predictions(self) -> list[Answer]:
        return [Mean([T.StructField(self.getPredictionCol(), T.DoubleType())], self.getWeights())]


class KNNRegressor(PredictorParams, SearchEstimator[KNNRegressionModel]):
    """Predicts the mean label of the k nearest stored rows.

    >>> model = KNNRegressor(featuresCol=["carat", "depth"], labelCol="price").fit(diamonds)
    >>> model.transform(new_diamonds)
    """

    _model = KNNRegressionModel

    def _label(self) -> dict[str, Any]:
        return {"targets": self.getLabelCol()}
