"""Choosing k and the other Params by held-out scores."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from contextlib import nullcontext
from numbers import Integral
from os import PathLike
from typing import Any

import pandas as pd
from pyspark.sql import DataFrame

from knnspark.errors import ParamError
from knnspark.ml.report import Report
from knnspark.ml.tuning.folds import cross_folds, held_out
from knnspark.ml.tuning.grid import Grid, Predictor
from knnspark.ml.tuning.study import Study
from knnspark.ml.tuning.sweep import sweep

logger = logging.getLogger("knnspark")

DEFAULT_FOLDS = 5


class TuningResult:
    """What `tune` found."""

    def __init__(self, study: Study) -> None:
        self._study = study
        self.best: Predictor = study.best
        self.bestParams: dict[str, Any] = dict(study.choice)
        self.bestScore: float = float(study.scores[study.ranking[0]])
        self.scoring: str = study.scoring.name
        self.scores: pd.DataFrame = pd.DataFrame(study.grid.settings).assign(score=study.scores)
        self.foldScores: pd.DataFrame = pd.DataFrame(study.fold_scores)
        self.testScore: float | None = study.test_score
        self.unscoredRows: int = sum(tally.unscored for tally in study.tallies[study.ranking[0]])

    @property
    def bestModel(self) -> Any:
        """`best`, fitted on the table that was tuned on."""
        return self._study.model

    def report(self, path: str | PathLike[str] | None = None) -> Report:
        """One self-contained HTML page, saved if there is a path. A notebook shows it inline."""
        return Report.of(self._study, path)

    def __repr__(self) -> str:
        test = "" if self.testScore is None else f", {self.testScore:.4g} on the test rows"
        return f"<TuningResult {self.bestParams}: {self.scoring} {self.bestScore:.4g}{test}>"


def tune(
    estimator: Predictor,
    df: DataFrame,
    k: int | Iterable[int] = range(1, 51),
    grid: Mapping[str, Iterable[Any]] | None = None,
    folds: int | None = None,
    validation: DataFrame | None = None,
    by: str | Sequence[str] | None = None,
    test: DataFrame | None = None,
    scoring: str | None = None,
    parallelism: int = 3,
) -> TuningResult:
    """Score each k and each setting of the grid on held-out rows, and choose the best.

    The rows held out are `validation`, or else each of `folds` (5) parts of `df`, in which rows
    that are equal in `by` (`idCol`) stay together. `test` is scored once the choice is made.

    >>> result = tune(KNNClassifier(featuresCol=columns, labelCol="traffic"), stores, folds=5)
    >>> result.best.fit(stores).transform(new_stores)
    """
    settings = Grid.of(estimator, k, grid or {})
    scorer = settings.scoring(scoring)
    _check_counts(folds, validation, parallelism)
    by = estimator.getIdCol() if by is None else by
    final = None if test is None else held_out(df, test, settings)
    with (
        cross_folds(df, settings, folds or DEFAULT_FOLDS, by)
        if validation is None
        else nullcontext(held_out(df, validation, settings))
    ) as held:
        tallies = sweep(settings, held.pairs, parallelism)
    study = Study(df, settings, scorer, held, final, tallies, parallelism)
    _warn_of_unscored_rows(study)
    return TuningResult(study)


def _check_counts(folds: Any, validation: DataFrame | None, parallelism: Any) -> None:
    if folds is not None and validation is not None:
        raise ParamError("Give folds or validation, not both.")
    counts = [
        ("folds", DEFAULT_FOLDS if folds is None else folds, 2),
        ("parallelism", parallelism, 1),
    ]
    for name, count, least in counts:
        if not isinstance(count, Integral) or int(count) < least:
            raise ParamError(f"{name} must be a whole number, {least} or more, but got {count!r}.")


def _warn_of_unscored_rows(study: Study) -> None:
    counts = {sum(tally.unscored for tally in by_fold) for by_fold in study.tallies}
    if len(counts) > 1:
        logger.warning(
            "The settings left from %s to %s held-out rows without a prediction, so their scores "
            "are not on the same rows.", f"{min(counts):,}", f"{max(counts):,}",
        )  # fmt: skip
    elif unscored := counts.pop():
        logger.warning("Left out %s held-out rows with no label or prediction.", f"{unscored:,}")
