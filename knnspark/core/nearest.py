"""The k best rows of each query. Every scan ends by offering its survivors here."""

from typing import NamedTuple

import numpy as np
from numba import int64

from knnspark.core.compiled import inline, kernel

NO_ROW = -1
NO_ID = 0
_LAST_KEY = np.iinfo(np.int64).max


class Runs(NamedTuple):
    """The rows on each distinct point, in tie order. Point i has rows starts[i]:starts[i + 1]."""

    starts: np.ndarray
    keys: np.ndarray
    ids: np.ndarray


class Nearest(NamedTuple):
    """A row of k places for each query: a heap with the worst on top, until it is sorted.

    Places are ordered by score, then key. An empty place has NO_ROW, and the query's bound as its
    score, so the worst score is always the one to beat.
    """

    scores: np.ndarray
    keys: np.ndarray
    rows: np.ndarray

    @classmethod
    def empty(cls, bounds: np.ndarray, k: int) -> "Nearest":
        shape = (len(bounds), k)
        scores = np.repeat(bounds, k).reshape(shape)
        return cls(scores, np.full(shape, _LAST_KEY), np.full(shape, NO_ROW, np.int32))

    def take(self, queries: np.ndarray) -> "Nearest":
        return Nearest(*(array.take(queries, axis=0) for array in self))

    def put(self, queries: np.ndarray, other: "Nearest") -> None:
        for ours, theirs in zip(self, other, strict=True):
            ours[queries] = theirs

    def sort(self) -> None:
        _sort(self)

    def absorb(self, queries: np.ndarray, other: "Nearest") -> None:
        """Merge the sorted places of `other` into the sorted places of these queries."""
        _absorb(self, queries, other)


@inline
def offer(
    nearest: Nearest, query: int, excluded: int, runs: Runs, point: int, score: float
) -> bool:
    """Take the rows on a point, as far as they beat the worst place. Says whether any did."""
    taken = False
    if score <= nearest.scores[query, 0]:
        for row in range(runs.starts[point], runs.starts[point + 1]):
            key = runs.keys[row]
            if not _precedes(score, key, nearest.scores[query, 0], nearest.keys[query, 0]):
                break
            if excluded == NO_ID or runs.ids[row] != excluded:
                _replace_top(nearest, query, nearest.scores.shape[1], score, key, row)
                taken = True
    return taken


@inline
def _precedes(score: float, key: int, other_score: float, other_key: int) -> bool:
    return (score < other_score) | ((score == other_score) & (key < other_key))


@inline
def _put(nearest: Nearest, query: int, place: int, score: float, key: int, row: int) -> None:
    nearest.scores[query, place] = score
    nearest.keys[query, place] = key
    nearest.rows[query, place] = row


@inline
def _get(nearest: Nearest, query: int, place: int) -> tuple[float, int, int]:
    return (
        nearest.scores[query, place],
        nearest.keys[query, place],
        int64(nearest.rows[query, place]),
    )


@inline
def _replace_top(nearest: Nearest, query: int, size: int, score: float, key: int, row: int) -> None:
    scores, keys = nearest.scores[query], nearest.keys[query]
    place = int64(0)
    while 2 * place + 1 < size:
        child = 2 * place + 1
        if child + 1 < size:
            child += _precedes(scores[child], keys[child], scores[child + 1], keys[child + 1])
        if not _precedes(score, key, scores[child], keys[child]):
            break
        _put(nearest, query, place, *_get(nearest, query, child))
        place = child
    _put(nearest, query, place, score, key, row)


@kernel
def _sort(nearest: Nearest) -> None:
    for query in range(len(nearest.scores)):
        for size in range(nearest.scores.shape[1] - 1, 0, -1):
            score, key, row = _get(nearest, query, size)
            _put(nearest, query, size, *_get(nearest, query, 0))
            _replace_top(nearest, query, size, score, key, row)


@kernel
def _absorb(nearest: Nearest, queries: np.ndarray, other: Nearest) -> None:
    k = nearest.scores.shape[1]
    for reply in range(len(queries)):
        query = queries[reply]
        # Find how many of each list stay, then merge them from the back, in place.
        ours, theirs = k, 0
        while theirs < k and _precedes(
            other.scores[reply, theirs],
            other.keys[reply, theirs],
            nearest.scores[query, ours - 1],
            nearest.keys[query, ours - 1],
        ):
            ours, theirs = ours - 1, theirs + 1
        while theirs > 0:
            score, key, row = _get(other, reply, theirs - 1)
            if ours > 0 and _precedes(
                score, key, nearest.scores[query, ours - 1], nearest.keys[query, ours - 1]
            ):
                ours -= 1
                score, key, row = _get(nearest, query, ours)
            else:
                theirs -= 1
            _put(nearest, query, ours + theirs, score, key, row)
