"""Fast, exact k-nearest neighbours for Apache Spark."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from knnspark.errors import DataError, KNNSparkError, ParamError

if TYPE_CHECKING:
    from knnspark.ml.classification import KNNClassificationModel, KNNClassifier
    from knnspark.ml.evaluation import KNNEvaluator
    from knnspark.ml.imputation import KNNImputer, KNNImputerModel
    from knnspark.ml.neighbors import NearestNeighbors, NearestNeighborsModel
    from knnspark.ml.regression import KNNRegressionModel, KNNRegressor
    from knnspark.ml.tune import TuningResult, tune
    from knnspark.ml.tuning.splitting import split

__all__ = [
    "DataError",
    "KNNClassificationModel",
    "KNNClassifier",
    "KNNEvaluator",
    "KNNImputer",
    "KNNImputerModel",
    "KNNRegressionModel",
    "KNNRegressor",
    "KNNSparkError",
    "NearestNeighbors",
    "NearestNeighborsModel",
    "ParamError",
    "TuningResult",
    "split",
    "tune",
]

_PUBLIC_MODULES = (
    *("classification", "neighbors", "regression", "imputation"),
    *("evaluation", "tuning.splitting", "tune"),
)


def __getattr__(name: str) -> Any:
    """Import on first use, so that workers and the reference don't pay for `pyspark.ml`."""
    if name in __all__:
        for module in _PUBLIC_MODULES:
            if found := getattr(import_module(f"knnspark.ml.{module}"), name, None):
                return found
    raise AttributeError(f"module 'knnspark' has no attribute {name!r}")
