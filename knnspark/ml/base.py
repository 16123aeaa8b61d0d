"""What the classifier, the regressor and the neighbour search have in common."""

import logging
from typing import Any, Generic, TypeVar

from pyspark.ml import Estimator, Model
from pyspark.sql import DataFrame

from knnspark.errors import DataError, ParamError
from knnspark.ml.params import SearchParams
from knnspark.spark import search
from knnspark.spark.answers import Listing
from knnspark.spark.columns import same_names
from knnspark.spark.settings import Settings
from knnspark.spark.task import Plan

logger = logging.getLogger("knnspark")

# The Params that say what is fitted, and so can't change on a model, by their names in Settings.
_FITTED = {
    "categorical": "categoricalCols",
    "id": "idCol",
    "included": "includeCols",
    "groups": "groupCols",
    **{name: name for name in ("metric", "p", "scaling", "hashing", "plan", "seed")},
}


class SearchModel(SearchParams, Model):
    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        super().__init__()

    @property
    def chosenPlan(self) -> str:
        return self._plan.name

    @property
    def storedRows(self) -> int:
        return self._plan.summary.rows

    @property
    def skippedRows(self) -> int:
        """How many stored rows were left out as invalid."""
        return self._plan.summary.skipped

    @property
    def storedFeatures(self) -> list[str]:
        """The stored rows' feature columns. `featuresCol` may be changed to name the queries'."""
        return self._plan.summary.layout.features.names

    def _transform(self, dataset: DataFrame) -> DataFrame:
        self._check_together()
        self._check_still_as_fitted()
        question = search.Question(
            _as_list(self.getFeaturesCol()),
            self.getK(),
            self.getRadius(),
            self.getExcludeSelf(),
            self.getHandleInvalid() == "keep",
        )
        answers = self._predictions()
        if self.getNeighborsCol():
            answers.append(Listing(self.getNeighborsCol(), self._plan.summary.layout.listed))
        return search.search(self._plan, dataset, question, answers)

    def _predictions(self) -> list[search.Answer]:
        return []

    def _check_still_as_fitted(self) -> None:
        fitted = self._plan.summary.layout.settings
        for setting, now in _fitted_settings(self).items():
            if now != getattr(fitted, setting):
                raise ParamError(
                    f"{_FITTED[setting]} is {now!r}, but the model was fitted with "
                    f"{getattr(fitted, setting)!r}. Set it on the estimator and fit again."
                )


Fitted = TypeVar("Fitted", bound=SearchModel)


class SearchEstimator(SearchParams, Estimator, Generic[Fitted]):
    _model: type[Fitted]

    def _fit(self, dataset: DataFrame) -> Fitted:
        self._check_together()
        self._check_neighbor_fields(dataset)
        settings = Settings(
            _as_list(self.getFeaturesCol()),
            keep_invalid=self.getHandleInvalid() == "keep",
            **_fitted_settings(self),
            **self._label(),
        )
        model = self._copyValues(self._model(search.fit(dataset, settings)))
        if model.skippedRows:
            logger.warning("Left out %s stored rows with invalid values.", f"{model.skippedRows:,}")
        return model

    def _label(self) -> dict[str, Any]:
        return {}

    def _check_neighbor_fields(self, stored: DataFrame) -> None:
        fields = ["id", "distance"] if self.getIdCol() else ["distance"]
        for name in _as_list(self.getIncludeCols()):
            if same_names(stored, name, fields):
                raise DataError(
                    f"includeCols has {name!r}, but a neighbour has that field already. "
                    "Rename the column."
                )
            fields.append(name)


def _fitted_settings(params: SearchParams) -> dict[str, Any]:
    values = {setting: params.getOrDefault(name) for setting, name in _FITTED.items()}
    return values | {key: _as_list(values[key]) for key in ("categorical", "included", "groups")}


def _as_list(names: str | list[str] | None) -> list[str]:
    return [names] if isinstance(names, str) else list(names or [])
