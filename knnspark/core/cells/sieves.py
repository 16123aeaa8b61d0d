"""The filters of a scan. Each rules out most of a range of points for a tile of queries.

`limit`  turns a radius into the units of the sieve's bounds.
`sift`   lists, for each query, the points whose bounds are within its limit.
"""

from typing import NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from knnspark.core.cells.codes import half_square
from knnspark.core.cells.entries import entry
from knnspark.core.cells.sketches import TWICE, Grid, greatest_sum
from knnspark.core.cells.space import Space
from knnspark.core.cells.tile import (
    BLOCK,
    HEIGHT,
    below,
    empty_panel,
    in_blocks,
    put_row,
    store_near_masks,
)
from knnspark.core.compiled import KernelObject, inline
from knnspark.core.lanes import LANES, load, magnitude, splat, store_lanes
from knnspark.core.metrics import Metric
from knnspark.core.tables import Queries

# A sieve takes at most this many points at a time.
SLICE = 2048
_COORDINATES_PER_CHECK = 48
# Keeps a limit above bounds that are zero but for underflow.
_UNDERFLOW = 1e-30


class Batch(NamedTuple):
    """Queries in all the forms that a scan needs, and how far each has narrowed its search."""

    points: np.ndarray
    excluded: np.ndarray
    reach: np.ndarray
    coordinates: np.ndarray
    slack: np.ndarray  # covers the rounding of coordinates
    codes: np.ndarray
    errors: np.ndarray  # covers the rounding of codes
    sketches: np.ndarray
    sketch_errors: np.ndarray
    radii: np.ndarray

    @classmethod
    def of(cls, space: Space, queries: Queries) -> "Batch":
        placed = space.frame.place_queries(space.metric, queries.points)
        codes = space.encode(placed.coordinates)
        lengths = np.sqrt(np.einsum("ij,ij->i", placed.coordinates, placed.coordinates))
        return cls(
            queries.points,
            queries.excluded,
            queries.reach,
            placed.coordinates,
            placed.slack,
            codes,
            # A neighbour is as long as the query, give or take the radius.
            2 * space.error * lengths.astype(np.float64),
            *space.grid.sketch(codes, stored=False),
            space.frame.radii(space.metric, queries.points, placed, queries.bounds),
        )


class Survivors(NamedTuple):
    """The queries of one tile, and entries for the points that each has yet to score."""

    queries: np.ndarray
    entries: np.ndarray
    counts: np.ndarray
    # The rest is scratch.
    panel: np.ndarray
    limits: np.ndarray
    masks: np.ndarray
    bounds: np.ndarray

    @classmethod
    def empty(cls, batch: Batch) -> "Survivors":
        return cls(
            np.zeros(HEIGHT, np.int64),
            np.empty((HEIGHT, SLICE + 2 * LANES), np.int64),
            np.zeros(HEIGHT, np.int64),
            empty_panel(batch.sketches.shape[1]),
            np.zeros(HEIGHT, np.float32),
            np.empty((HEIGHT, SLICE // LANES + 1), np.uint32),
            np.empty(LANES, np.float32),
        )


class _Codes(NamedTuple):
    grid: Grid
    blocks: np.ndarray  # of sketches
    sketch_error: float
    codes: np.ndarray
    error: float


class CodeSieve(_Codes, KernelObject):
    """For the Euclidean norm: sketches a tile at a time, then the codes of the pairs that pass."""

    @classmethod
    def of(cls, space: Space, codes: np.ndarray) -> "CodeSieve":
        sketches, errors = space.grid.sketch(codes, stored=True)
        blocks = in_blocks(sketches, LANES).view(np.float32)
        return cls(space.grid, blocks, float(errors.max()), codes, space.error)

    def code_radius(self, batch: Batch, q: int) -> float:
        return (batch.radii[q] + batch.errors[q]) * (1 + self.error)

    def limit(self, metric: Metric, batch: Batch, q: int) -> float:
        return self.code_radius(batch, q) ** 2 / 2 + _UNDERFLOW

    def sift(
        self, metric: Metric, batch: Batch, survivors: Survivors, count: int, start: int, end: int
    ) -> None:
        panel, limits, masks = survivors.panel, survivors.limits, survivors.masks
        for i in range(count):
            q = survivors.queries[i]
            put_row(panel, i, batch.sketches[q])
            errors = self.sketch_error + batch.sketch_errors[q]
            limit = greatest_sum(self.grid, self.code_radius(batch, q), errors, batch.reach[q])
            limits[i] = np.uint32(limit * TWICE).view(np.float32)
        first = start // LANES
        blocks = self.blocks[first : (end - 1) // LANES + 1]
        for b in range(len(blocks)):
            store_near_masks(masks[0, b:], masks.shape[1], panel, blocks[b], len(panel), limits)
        for i in range(count):
            q, entries = survivors.queries[i], survivors.entries[i]
            listed = _list_bits(masks[i, : len(blocks)], first * LANES, entries)
            code, most = batch.codes[q], self.limit(metric, batch, q)
            survivors.counts[i] = _keep_near(code, self.codes, entries[:listed], most, start, end)


class _Coordinates(NamedTuple):
    blocks: np.ndarray


class GapSieve(_Coordinates, KernelObject):
    """For any other norm, which it sums in float32 while a block is in the cache."""

    def limit(self, metric: Metric, batch: Batch, q: int) -> float:
        return metric.raised(batch.radii[q]) + _UNDERFLOW

    def sift(
        self, metric: Metric, batch: Batch, survivors: Survivors, count: int, start: int, end: int
    ) -> None:
        bounds = survivors.bounds
        for i in range(count):
            survivors.limits[i] = self.limit(metric, batch, survivors.queries[i])
            survivors.counts[i] = 0
        for b in range(start // LANES, (end - 1) // LANES + 1):
            for i in range(count):
                place, kept = batch.coordinates[survivors.queries[i]], survivors.counts[i]
                found = _near_lanes(metric, self.blocks[b], place, survivors.limits[i], bounds)
                while found:
                    lane = trailing_zeros(found)
                    found &= found - 1
                    survivors.entries[i, kept] = entry(bounds[lane], b * LANES + lane)
                    kept += start <= b * LANES + lane < end
                survivors.counts[i] = kept


Sieve = CodeSieve | GapSieve


@inline
def _near_lanes(
    metric: Metric, block: np.ndarray, place: np.ndarray, limit: float, bounds: np.ndarray
) -> np.int64:
    """A bit for each point of the block that is within the limit. Gives up once none can be."""
    total, found = splat(0), np.int64(0)
    for first in range(0, len(place), _COORDINATES_PER_CHECK):
        part = place[first : first + _COORDINATES_PER_CHECK]
        for j in range(len(part)):
            gap = load(block, (first + j) * LANES) - splat(part[j])
            total = metric.accumulate(total, magnitude(gap))
        store_lanes(bounds, 0, total)
        found = below(bounds, 0, limit) | below(bounds, BLOCK, limit) << BLOCK
        if not found:
            break
    return found


@inline
def _keep_near(
    code: np.ndarray, codes: np.ndarray, points: np.ndarray, limit: float, start: int, end: int
) -> np.int64:
    """Replace points with entries for those in the range and the limit. Says how many are left."""
    kept = np.uint64(0)
    for point in points:
        bound = half_square(code, codes[np.uint64(min(point, end - 1))])
        points[kept] = entry(bound, point)
        kept += np.uint64((bound <= limit) & (start <= point) & (point < end))
    return np.int64(kept)


@inline
def _list_bits(masks: np.ndarray, first: int, numbers: np.ndarray) -> np.int64:
    count = np.uint64(0)
    for b in range(len(masks)):
        mask = np.int64(masks[b])
        while mask:
            numbers[count] = first + b * LANES + trailing_zeros(mask)
            mask &= mask - 1
            count += np.uint64(1)
    return np.int64(count)
