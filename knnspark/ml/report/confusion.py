"""Which classes are taken for which. Nothing here needs Spark."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

MOST_CLASSES_SHOWN = 10


def shown_classes(labels: np.ndarray) -> list[str]:
    """The commonest classes, commonest first."""
    counts = Counter(labels.tolist())
    return sorted(counts, key=lambda name: (-counts[name], name))[:MOST_CLASSES_SHOWN]


def places(labels: np.ndarray, classes: list[str]) -> np.ndarray:
    """Each label's place among the classes. All the others share the place after the last."""
    found = np.full(labels.shape, len(classes))
    for place, name in enumerate(classes):
        found[labels == name] = place
    return found


@dataclass(frozen=True)
class Confusion:
    classes: list[str]
    counts: np.ndarray  # by label and prediction; a further row and column pool the other classes

    @classmethod
    def of(cls, labels: np.ndarray, predictions: np.ndarray) -> "Confusion":
        classes = shown_classes(np.concatenate([labels, np.setdiff1d(predictions, labels)]))
        cells = places(labels, classes), places(predictions, classes)
        size = int(np.max(cells)) + 1
        counts = np.zeros((size, size), int)
        np.add.at(counts, cells, 1)
        return cls(classes, counts)

    @property
    def recall(self) -> np.ndarray:
        return self._share_of(self.counts.sum(axis=1))

    @property
    def precision(self) -> np.ndarray:
        return self._share_of(self.counts.sum(axis=0))

    def _share_of(self, totals: np.ndarray) -> np.ndarray:
        """NaN where it has no meaning: for a total of 0, and for the pooled classes."""
        named = (totals > 0) & (np.arange(len(totals)) < len(self.classes))
        return np.where(named, self.counts.diagonal() / np.maximum(totals, 1), np.nan)
