"""Walks the tree for one query at a time, nearest child first."""

from typing import Any

import numpy as np

from knnspark.core.compiled import inline, kernel
from knnspark.core.coordinates import Frame, Placed, safe_radius
from knnspark.core.lanes import (
    LANE_BITS,
    LANES,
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
        top = np.int64(0)
        while first >> LANE_BITS * (top + 1) != last >> LANE_BITS * (top + 1):
            top += 1
        level, block = top, first >> LANE_BITS * (top + 1)
        entering = tightened = True
        point_limit = box_limit = floor = np.int64(0)
        while level <= top:
            if tightened:
                radius = safe_radius(metric, frame, query, placed.slack[q], nearest.scores[q, 0])
                point_limit = last_rank(metric.raised(radius))
                box_limit = last_rank(metric.raised(radius * reach[q]))
                tightened = False
            if entering:
                base = block << LANE_BITS
                gaps = _gaps(metric, boxes, level, block, place, weights)
                shift = LANE_BITS * level
                store_ranks(
                    ranks, level * LANES, gaps, (first >> shift) - base, (last >> shift) - base
                )
                floor, entering = 0, False
            rank = next_rank(ranks, level * LANES, floor)
            if rank > (box_limit if level else point_limit):
                level += 1
                block >>= LANE_BITS
                floor = floors[level]
                continue
            floor = rank + 1
            child = block << LANE_BITS | rank & (LANES - 1)
            if level:
                floors[level] = floor
                level, block, entering = level - 1, child, True
            else:
                score = metric.score(query, points[child])
                tightened = offer(nearest, q, excluded[q], runs, child, score)


@inline
def _gaps(
    metric: Metric, boxes: Boxes, level: int, block: int, place: np.ndarray, weights: np.ndarray
) -> Any:
    """How far the query is from each entry of a block, as `metric.raised` counts it."""
    total = zero = splat(0)
    width = len(place)
    if level == 0:
        for j in range(width):
            gap = (load(boxes.points, (block * width + j) * LANES) - splat(place[j])) * splat(
                weights[j]
            )
            total = metric.accumulate(total, maximum(magnitude(gap), zero))
    else:
        for j in range(width):
            at = ((boxes.level_starts[level] + block) * width + j) * 2 * LANES
            here = splat(place[j])
            gap = maximum(load(boxes.corners, at) - here, here - load(boxes.corners, at + LANES))
            total = metric.accumulate(total, maximum(gap, zero) * splat(weights[j]))
    return total
