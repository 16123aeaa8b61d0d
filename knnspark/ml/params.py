"""The Params that estimators share with their models."""

from collections.abc import Callable
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np
from pyspark.ml.param import Param, Params

from knnspark.errors import ParamError

MAX_K = 100_000


@dataclass(frozen=True)
class Allowed:
    """A Param's type converter. The jobs also read it, to give each Param a flag."""

    name: str
    kind: type
    default: Any
    wanted: str
    holds: Callable[[Any], bool]

    def __call__(self, value: Any) -> Any:
        if value is None and self.default is None:
            return None
        given = [value] if self.kind is list and isinstance(value, str) else value
        if not (self._is_of_kind(given) and self.holds(given)):
            raise ParamError(f"{self.name} must be {self.wanted}, but got {value!r}.")
        return value if isinstance(value, str) else self.kind(value)

    def _is_of_kind(self, value: Any) -> bool:
        if isinstance(value, bool | np.bool_):
            return self.kind is bool
        if self.kind is list:
            return isinstance(value, list | tuple) and all(isinstance(v, str) for v in value)
        return isinstance(value, {int: Integral, float: Real}.get(self.kind, self.kind))


def param(
    name: str,
    kind: type,
    default: Any,
    doc: str,
    wanted: str,
    holds: Callable[[Any], bool] = lambda _: True,
) -> Param:
    return Param(Params._dummy(), name, doc, Allowed(name, kind, default, wanted, holds))


def column(name: str, default: str | None, doc: str) -> Param:
    return param(name, str, default, doc, "a column name")


def columns(name: str, default: str | None, doc: str) -> Param:
    return param(name, list, default, doc, "a column name or a list of them")


def switch(name: str, doc: str) -> Param:
    return param(name, bool, False, doc, "True or False")


def choice(name: str, options: tuple[str, ...], doc: str) -> Param:
    """The first option is the default."""
    wanted = "one of " + ", ".join(options)
    return param(name, str, options[0], f"{doc} ({wanted})", wanted, options.__contains__)


class SearchParams(Params):
    featuresCol = columns("featuresCol", "features", "the columns that distances are measured on")
    k = param(
        "k", int, 5, "the number of neighbours",
        f"a whole number from 1 to {MAX_K:,}", lambda k: 1 <= k <= MAX_K,
    )  # fmt: skip
    metric = choice("metric", ("euclidean", "manhattan", "chebyshev", "minkowski"), "the distance")
    p = param("p", float, 2.0, "the power of the Minkowski distance", "1 or more", lambda p: p >= 1)
    scaling = choice("scaling", ("auto", "standard", "minmax", "none"), "how features are scaled")
    idCol = column("idCol", None, "the column that names a stored row")
    includeCols = columns("includeCols", None, "stored columns to list with each neighbour")
    neighborsCol = column("neighborsCol", None, "the output column that lists the neighbours")
    excludeSelf = switch("excludeSelf", "a query never gets the stored row that has its id")
    plan = choice("plan", ("auto", "broadcast", "join"), "how queries meet the stored rows")
    handleInvalid = choice(
        "handleInvalid", ("error", "keep"), "what a null, NaN or infinite value leads to"
    )
    seed = param("seed", int, 1, "orders equal distances and draws samples", "a whole number")


class PredictorParams(SearchParams):
    labelCol = column("labelCol", "label", "the column to predict")
    predictionCol = column("predictionCol", "prediction", "the output column for the prediction")
    weights = choice("weights", ("uniform", "distance"), "how much each neighbour counts")


class ClassifierParams(PredictorParams):
    probabilityCol = column("probabilityCol", "probability", "the output column for class shares")
