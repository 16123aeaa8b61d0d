"""The scores, from tallies that add up across batches. Nothing here needs Spark."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from knnspark.errors import DataError

NO_CLASS = -1
# A class that no neighbour has would otherwise make the log loss infinite.
_SMALLEST_SHARE = np.finfo(float).eps


def class_name(label: Any) -> str | None:
    """Classes are matched as text, so that two tables need not agree on the label's type."""
    if label is None or (isinstance(label, float) and not math.isfinite(label)):
        return None
    return str(int(label) if isinstance(label, float) and label.is_integer() else label)


def class_codes(labels: pa.ChunkedArray, known: Sequence[str]) -> tuple[np.ndarray, list[str]]:
    """Each label's place among the names, which are the known ones and then any others."""
    values = pc.unique(labels)
    places = {name: place for place, name in enumerate(known)}
    codes = [
        NO_CLASS if name is None else places.setdefault(name, len(places))
        for name in map(class_name, values.to_pylist())
    ]
    return np.array(codes, int)[pc.index_in(labels, values).to_numpy()], list(places)


@dataclass(frozen=True)
class ClassTally:
    actual: Counter[str]
    predicted: Counter[str]
    hits: Counter[str]
    loss: float
    unscored: int

    @classmethod
    def of(
        cls, names: Sequence[str], actual: np.ndarray, predicted: np.ndarray, shares: np.ndarray
    ) -> Self:
        """From each row's two class codes, and the share of the vote that its own class got."""

        def counted(codes: np.ndarray) -> Counter[str]:
            counts = np.bincount(codes)
            return Counter({names[code]: int(counts[code]) for code in np.flatnonzero(counts)})

        scored = (actual != NO_CLASS) & (predicted != NO_CLASS)
        actual, predicted = actual[scored], predicted[scored]
        loss = -np.log(np.maximum(shares[scored], _SMALLEST_SHARE)).sum()
        hits = counted(actual[actual == predicted])
        return cls(counted(actual), counted(predicted), hits, float(loss), int((~scored).sum()))

    def __add__(self, other: Self) -> Self:
        return type(self)(*(mine + vars(other)[name] for name, mine in vars(self).items()))

    @property
    def rows(self) -> int:
        return self.actual.total()

    def accuracy(self) -> float:
        return self.hits.total() / self.rows

    def balanced_accuracy(self) -> float:
        return fmean(self.hits[name] / rows for name, rows in self.actual.items())

    def f1(self) -> float:
        both = self.actual + self.predicted
        return fmean(2 * self.hits[name] / rows for name, rows in both.items())

    def log_loss(self) -> float:
        return self.loss / self.rows


@dataclass(frozen=True)
class ErrorTally:
    rows: int
    absolute: float
    squared: float
    mean: float  # of the labels
    spread: float  # the labels' summed squares about their mean
    unscored: int

    @classmethod
    def of(cls, actual: np.ndarray, predicted: np.ndarray) -> Self:
        scored = np.isfinite(actual) & np.isfinite(predicted)
        actual = actual[scored].astype(float)
        errors = np.abs(predicted[scored] - actual)
        mean = float(actual.mean()) if len(actual) else 0.0
        return cls(
            rows=len(actual),
            absolute=float(errors.sum()),
            squared=float((errors**2).sum()),
            mean=mean,
            spread=float(((actual - mean) ** 2).sum()),
            unscored=int((~scored).sum()),
        )

    def __add__(self, other: Self) -> Self:
        rows, gap = self.rows + other.rows, other.mean - self.mean
        pull = other.rows / max(rows, 1)
        return type(self)(
            rows,
            self.absolute + other.absolute,
            self.squared + other.squared,
            self.mean + gap * pull,
            self.spread + other.spread + gap**2 * self.rows * pull,
            self.unscored + other.unscored,
        )

    def rmse(self) -> float:
        return math.sqrt(self.squared / self.rows)

    def mae(self) -> float:
        return self.absolute / self.rows

    def r2(self) -> float:
        return 1 - self.squared / self.spread if self.spread else float(self.squared == 0)


Tally = ClassTally | ErrorTally


@dataclass(frozen=True)
class Scoring:
    name: str
    title: str
    formula: Callable[[Any], float]
    of_classes: bool
    larger_is_better: bool

    def __call__(self, tally: Tally) -> float:
        if not tally.rows:
            raise DataError(
                f"There is nothing to score: none of the {tally.unscored:,} held-out rows has both "
                "a label and a prediction."
            )
        return self.formula(tally)


SCORINGS = {
    formula.__name__: Scoring(formula.__name__, title, formula, of_classes, larger_is_better)
    for formula, title, of_classes, larger_is_better in [
        (ClassTally.balanced_accuracy, "balanced accuracy", True, True),
        (ClassTally.accuracy, "accuracy", True, True),
        (ClassTally.f1, "macro F1", True, True),
        (ClassTally.log_loss, "log loss", True, False),
        (ErrorTally.rmse, "RMSE", False, False),
        (ErrorTally.mae, "mean absolute error", False, False),
        (ErrorTally.r2, "R²", False, True),
    ]
}


def default_scoring(of_classes: bool) -> Scoring:
    return SCORINGS["balanced_accuracy" if of_classes else "rmse"]


def tally_of_classes(
    labels: pa.ChunkedArray,
    predictions: pa.ChunkedArray,
    classes: Sequence[str] = (),
    shares: np.ndarray | None = None,
) -> ClassTally:
    """`shares` has a column for each of `classes`. Only the log loss needs them."""
    actual, names = class_codes(labels, classes)
    predicted, names = class_codes(predictions, names)
    own = np.zeros(len(actual))
    if shares is not None:
        rows = np.flatnonzero((actual != NO_CLASS) & (actual < len(classes)))
        own[rows] = shares[rows, actual[rows]]
    return ClassTally.of(names, actual, predicted, own)
