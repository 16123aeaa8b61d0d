"""The filters of a scan. Each rules out most of a range of points for a tile of queries.

`limit`  turns a radius into the units of the sieve's bounds.
`sift`   lists, for each query, the points whose bounds are within its limit.
"""

from typing import NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from knnspark.core.cells.codes import HEADER
from knnspark.core.cells.entries import entry
from knnspark.core.cells.tile import (
    BLOCK,
    HEIGHT,
    add_products,
    below,
    empty_panel,
    put_row,
    store_half_squares,
    zeros,
)
from knnspark.core.compiled import KernelObject, inline
from knnspark.core.lanes import LANES, load, magnitude, splat, store_lanes
from knnspark.core.metrics import Metric

# A sieve takes at most this many points at a time.
SLICE = 2048
_COORDINATES_PER_CHECK = 48


class Batch(NamedTuple):
    """Queries in all the forms that a scan needs, and how far each has narrowed its search."""

    points: np.ndarray
    excluded: np.ndarray
    reach: np.ndarray
    coordinates: np.ndarray
    slack: np.ndarray  # covers the rounding of coordinates
    codes: np.ndarray
    errors: np.ndarray  # covers the rounding of codes
    radii: np.ndarray


class Survivors(NamedTuple):
    """The queries of one tile, and entries for the points that each has yet to score."""

    queries: np.ndarray
    limits: np.ndarray
    entries: np.ndarray
    counts: np.ndarray
    panel: np.ndarray  # scratch
    bounds: np.ndarray  # scratch

    @classmethod
    def empty(cls, batch: Batch) -> "Survivors":
        return cls(
            np.zeros(HEIGHT, np.int64),
            np.zeros(HEIGHT, np.float32),
            np.empty((HEIGHT, SLICE + 1), np.int64),
            np.zeros(HEIGHT, np.int64),
            empty_panel(batch.codes.shape[1]),
            np.empty((HEIGHT, LANES), np.float32),
        )


class _Codes(NamedTuple):
    blocks: np.ndarray
    ends: np.ndarray
    error: float


class CodeSieve(_Codes, KernelObject):
    """For the Euclidean norm. A block is left at the first stage that rules out all its pairs."""

    def limit(self, metric: Metric, batch: Batch, q: int) -> float:
        # The floor keeps the limit above bounds that are zero but for underflow.
        return ((batch.radii[q] + batch.errors[q]) * (1 + self.error)) ** 2 / 2 + 1e-30

    def sift(
        self, metric: Metric, batch: Batch, survivors: Survivors, count: int, start: int, end: int
    ) -> None:
        panel, bounds, limits = survivors.panel, survivors.bounds, survivors.limits
        for i in range(count):
            put_row(panel, i, batch.codes[survivors.queries[i]])
        for b in range(start // BLOCK, (end - 1) // BLOCK + 1):
            block, totals, done = self.blocks[b], zeros(), np.int64(HEADER)
            for stage in range(len(self.ends)):
                totals = add_products(totals, panel, block, done, self.ends[stage])
                done = self.ends[stage]
                if not store_half_squares(bounds, LANES, totals, panel, block, stage, limits):
                    break
            else:
                for i in range(count):
                    _keep(survivors, i, b * BLOCK, 0, start, end)


class _Coordinates(NamedTuple):
    blocks: np.ndarray


class GapSieve(_Coordinates, KernelObject):
    """For any other norm, which it sums in float32 while a block is in the cache."""

    def limit(self, metric: Metric, batch: Batch, q: int) -> float:
        return metric.raised(batch.radii[q]) + 1e-30

    def sift(
        self, metric: Metric, batch: Batch, survivors: Survivors, count: int, start: int, end: int
    ) -> None:
        width, bounds = self.blocks.shape[1], survivors.bounds
        for b in range(start // LANES, (end - 1) // LANES + 1):
            for i in range(count):
                q = survivors.queries[i]
                place, limit, total = batch.coordinates[q], survivors.limits[i], splat(0)
                for first in range(0, width, _COORDINATES_PER_CHECK):
                    part = place[first : first + _COORDINATES_PER_CHECK]
                    for j in range(len(part)):
                        gap = load(self.blocks, (b * width + first + j) * LANES) - splat(part[j])
                        total = metric.accumulate(total, magnitude(gap))
                    store_lanes(bounds, i * LANES, total)
                    if not below(bounds[i], 0, limit) | below(bounds[i], BLOCK, limit):
                        break
                else:
                    for at in range(0, LANES, BLOCK):
                        _keep(survivors, i, b * LANES, at, start, end)


Sieve = CodeSieve | GapSieve


@inline
def _keep(survivors: Survivors, i: int, base: int, at: int, start: int, end: int) -> None:
    """List the points of a block, from lane `at`, that are within the limit and the range."""
    found, count = below(survivors.bounds[i], at, survivors.limits[i]), survivors.counts[i]
    while found:
        lane = at + trailing_zeros(found)
        found &= found - 1
        survivors.entries[i, np.uint64(count)] = entry(
            survivors.bounds[i, np.uint64(lane)], base + lane
        )
        count += (start <= base + lane) & (base + lane < end)
    survivors.counts[i] = count
