"""Scans bucket by bucket, each with all the queries that want it, while it is in the cache."""

from typing import NamedTuple

import numpy as np

from knnspark.core.cells.entries import bound_of, number_of
from knnspark.core.cells.sieves import SLICE, Batch, Sieve, Survivors
from knnspark.core.cells.tile import HEIGHT
from knnspark.core.compiled import inline, kernel
from knnspark.core.coordinates import Frame, safe_radius
from knnspark.core.metrics import Metric
from knnspark.core.nearest import Nearest, Runs, offer
from knnspark.core.selection import select


class Visits(NamedTuple):
    """Points starts[i]:ends[i] are wanted by the queries in entries[firsts[i]:lasts[i]]."""

    starts: np.ndarray
    ends: np.ndarray
    firsts: np.ndarray
    lasts: np.ndarray
    entries: np.ndarray
    first_slice: int = SLICE  # a short one soon gives a radius to queries that have none


@kernel
def scan(
    metric: Metric,
    frame: Frame,
    sieve: Sieve,
    points: np.ndarray,
    runs: Runs,
    batch: Batch,
    nearest: Nearest,
    survivors: Survivors,
    visits: Visits,
) -> None:
    for bucket in range(len(visits.starts)):
        waiting = visits.entries[visits.firsts[bucket] : visits.lasts[bucket]]
        end = visits.ends[bucket]
        while len(waiting):
            count, waiting = _fill_tile(batch, waiting, survivors.queries)
            start, size = visits.starts[bucket], visits.first_slice
            while count and start < end:
                sieve.sift(metric, batch, survivors, count, start, min(start + size, end))
                for i in range(count):
                    entries = survivors.entries[i, : survivors.counts[i]]
                    q = survivors.queries[i]
                    _settle(metric, frame, sieve, points, runs, batch, nearest, q, entries)
                start, size = start + size, min(4 * size, SLICE)


@inline
def _fill_tile(batch: Batch, waiting: np.ndarray, queries: np.ndarray) -> tuple[int, np.ndarray]:
    """Take the next queries that still have the bucket within reach. Gives the rest back."""
    count = taken = np.int64(0)
    while count < HEIGHT and taken < len(waiting):
        q = queries[count] = number_of(waiting[taken])
        count += bound_of(waiting[taken]) <= batch.radii[q] * batch.reach[q]
        taken += 1
    return int(count), waiting[taken:]


@inline
def _settle(
    metric: Metric,
    frame: Frame,
    sieve: Sieve,
    points: np.ndarray,
    runs: Runs,
    batch: Batch,
    nearest: Nearest,
    q: int,
    entries: np.ndarray,
) -> None:
    """Score the most promising survivors first, which then rule out most of the others."""
    query, step = batch.points[q], nearest.scores.shape[1]
    while len(entries):
        if step < len(entries):
            select(entries, step)
        for packed in entries[:step]:
            point = number_of(packed)
            offer(nearest, q, batch.excluded[q], runs, point, metric.score(query, points[point]))
        batch.radii[q] = safe_radius(metric, frame, query, batch.slack[q], nearest.scores[q, 0])
        limit, left = np.float32(sieve.limit(metric, batch, q)), np.int64(0)
        for packed in entries[step:]:
            entries[left] = packed
            left += bound_of(packed) <= limit
        entries, step = entries[:left], 2 * step
