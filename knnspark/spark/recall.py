"""Finds the shortest reach that meets a recall target, by trying it against exact search."""

from typing import NamedTuple

import numpy as np

from knnspark.core.tables import Queries
from knnspark.spark.task import Plan

SAMPLE_ROWS = 1_000
_REACHES = np.geomspace(0.01, 1, 48)
_SAMPLED_NEIGHBOURS = 8_000
_FEWEST_QUERIES = 200


class Calibration(NamedTuple):
    reach: float
    recall: float
    queries: int


def calibrate(plan: Plan, k: int, bound: float, target: float) -> Calibration:
    """Stored rows stand in for queries. Each finds itself first, which is left out of the count."""
    count = min(len(plan.sample), max(_FEWEST_QUERIES, _SAMPLED_NEIGHBOURS // k), SAMPLE_ROWS)
    sample = plan.sample.take(np.arange(count))
    queries = Queries.of(sample.points, sample.groups, bounds=bound)

    truth = None
    too_short, enough, recall = -1, len(_REACHES) - 1, 1.0
    while enough - too_short > 1:
        tries = _spread(too_short, enough, plan.tries_at_once)
        reaches = _REACHES[tries] if truth is not None else _REACHES[[*tries, -1]]
        results = [scores[:, 1:] for scores in plan.scores(queries, reaches, k + 1)]
        truth = results.pop() if truth is None else truth
        for rung, scores in reversed(list(zip(tries, results, strict=True))):
            measured, error = _recall(scores, truth)
            if measured - error < target:
                too_short = rung
                break
            enough, recall = rung, measured
    return Calibration(float(_REACHES[enough]), recall, count)


def _spread(low: int, high: int, count: int) -> list[int]:
    """Up to `count` whole numbers, evenly between the two."""
    return sorted(set(np.linspace(low, high, count + 2).round().astype(int)) - {low, high})


def _recall(scores: np.ndarray, truth: np.ndarray) -> tuple[float, float]:
    """The share of true neighbours found, and its standard error. Empty places are NaN."""
    wanted = (~np.isnan(truth)).sum(axis=1)
    if np.count_nonzero(wanted) < _FEWEST_QUERIES // 4:
        return 0.0, 0.0  # too little evidence for anything but exact search
    found = (scores <= np.fmax.reduce(truth, axis=1, keepdims=True)).sum(axis=1)
    share = found.sum() / wanted.sum()
    return float(share), float(np.linalg.norm(found - share * wanted) / wanted.sum())
