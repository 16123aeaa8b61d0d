"""Walks the tree for one query at a time, nearest child first."""

from typing import Any

import numpy as np
from numba import float32, int64

from knnspark.core.compiled import inline, kernel
from knnspark.core.coordinates import Frame, Placed, safe_radius
from knnspark.core.lanes import (
    LANE_BITS,
    LANES,
    any_at_most,
    last_rank,
    load,
    magnitude,
    maximum,
    next_rank,
    splat,
    store_ranks,
)
from knnspark.core.metrics import Metric
from knnspark.core.nearest import Nearest, Runs, offer
from knnspark.core.tree.boxes import Boxes

LEVELS = 32 // LANE_BITS + 2


@kernel
def walk(
    metric: Metric,
    frame: Frame,
    boxes: Boxes,
    points: np.ndarray,
    runs: Runs,
    queries: np.ndarray,
    excluded: np.ndarray,
    reach: np.ndarray,
    placed: Placed,
    ranges: np.ndarray,
    order: np.ndarray,
    nearest: Nearest,
    ranks: np.ndarray,
    floors: np.ndarray,
) -> None:
    """`ranks` and `floors` are scratch: each level's children, and how far it has got with them."""
    for q in order:
        query, place, weights = queries[q], placed.coordinates[q], placed.weights[q]
        first, last = ranges[q, 0], ranges[q, 1] - 1
        radius = safe_radius(metric, frame, query, placed.slack[q], nearest.scores[q, 0])
        outside = float32(np.inf)
        point_limit, box_limit = _limits(metric, radius, reach[q], outside)
        top = int64(1)
        while first >> LANE_BITS * (top + 1) != last >> LANE_BITS * (top + 1):
            top += 1
        level, block, floor = top, first >> LANE_BITS * (top + 1), int64(0)
        while level <= top:
            if floor == 0:
                gaps = _box_gaps(metric, boxes, level, block, place, weights)
                _rank_entries(ranks, level, block, gaps, first, last)
            rank = next_rank(ranks, level * LANES, floor)
            while level == 1 and rank <= last_rank(box_limit):
                bucket = _entry(block, rank)
                if outside == np.inf:
                    outside = float32(np.int32(rank & -LANES).view(np.float32))
                    point_limit, box_limit = _limits(metric, radius, reach[q], outside)
                gaps = _point_gaps(metric, boxes, bucket, place, weights, point_limit)
                rank = next_rank(ranks, LANES, rank + 1)
                if not any_at_most(gaps, point_limit):
                    continue
                _rank_entries(ranks, 0, bucket, gaps, first, last)
                survivor = next_rank(ranks, 0, 0)
                while survivor <= last_rank(point_limit):
                    point = _entry(bucket, survivor)
                    survivor = next_rank(ranks, 0, survivor + 1)
                    if offer(
                        nearest, q, excluded[q], runs, point, metric.score(query, points[point])
                    ):
                        radius = safe_radius(
                            metric, frame, query, placed.slack[q], nearest.scores[q, 0]
                        )
                        point_limit, box_limit = _limits(metric, radius, reach[q], outside)
            if rank <= last_rank(box_limit):
                floors[level] = rank + 1
                level, block, floor = level - 1, _entry(block, rank), 0
            else:
                level, block, floor = level + 1, block >> LANE_BITS, floors[level + 1]


@inline
def _limits(metric: Metric, radius: float, reach: float, outside: float) -> tuple[float, float]:
    """How far a point, and a box, may be and still be opened.

    From afar all boxes are about as distant as the neighbours, so a query's reach grows with how
    far it lies `outside` its first bucket.
    """
    limit = metric.raised(radius)
    return float32(limit), float32(min(limit, metric.raised(radius * reach) + 4 * outside))


@inline
def _entry(block: int, rank: int) -> int:
    return block << LANE_BITS | rank & (LANES - 1)


@inline
def _rank_entries(
    ranks: np.ndarray, level: int, block: int, gaps: Any, first: int, last: int
) -> None:
    """Rank the entries of a block that hold any of the points from `first` to `last`."""
    shift, base = LANE_BITS * level, block << LANE_BITS
    store_ranks(ranks, level * LANES, gaps, (first >> shift) - base, (last >> shift) - base)


@inline
def _point_gaps(
    metric: Metric, boxes: Boxes, bucket: int, place: np.ndarray, weights: np.ndarray, limit: float
) -> Any:
    """How far the query is from each point of a bucket, as `metric.raised` counts it.

    It stops short once they are all beyond the limit.
    """
    total = splat(0)
    for j in range(len(place)):
        gap = load(boxes.points, (bucket * len(place) + j) * LANES) - splat(place[j])
        total = metric.accumulate(total, metric.weighted(magnitude(gap), weights[j]))
        if j & 7 == 7 and not any_at_most(total, limit):
            break
    return total


@inline
def _box_gaps(
    metric: Metric, boxes: Boxes, level: int, block: int, place: np.ndarray, weights: np.ndarray
) -> Any:
    total = zero = splat(0)
    for j in range(len(place)):
        at = ((boxes.level_starts[level] + block) * len(place) + j) * 2 * LANES
        here = splat(place[j])
        gap = maximum(load(boxes.corners, at) - here, here - load(boxes.corners, at + LANES))
        total = metric.accumulate(total, metric.weighted(maximum(gap, zero), weights[j]))
    return total
