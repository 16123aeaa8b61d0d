"""The families for wide points: buckets are the cells around centres, and are scanned in tiles.

Points are turned to their principal axes and rounded to int16 (`space`, `axes`, `codes`). The two
families differ only in how they choose centres (`centres`). A query scans its home cell, and then
the cells whose bisectors are within its reach (`voronoi`). Each cell is scanned once for all the
queries that want it (`scan`), through a filter (`sieves`) that works in registers (`tile`).
"""

import math
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import ClassVar, Self

import numpy as np

from knnspark.core.cells.centres import SAMPLE_PER_CENTRE, corners, means
from knnspark.core.cells.scan import Visits, scan
from knnspark.core.cells.sieves import Batch, CodeSieve, GapSieve, Sieve, Survivors
from knnspark.core.cells.space import CELL_AXES, Space
from knnspark.core.cells.tile import HALF_SQUARE, in_blocks
from knnspark.core.cells.voronoi import ROUNDS, Voronoi, encode_centres, nearest_centres
from knnspark.core.lanes import LANES
from knnspark.core.metrics import Metric
from knnspark.core.nearest import Nearest, Runs
from knnspark.core.tables import Queries, take
from knnspark.core.ties import order_by, point_hashes, run_starts

_SMALLEST_CELL = 256
_MOST_CELLS = 2048
_AXES_SAMPLE = 4096
# Limits on working memory: coordinates in a part of the points, or in a batch of queries, and
# pairs of a query and a cell.
_PART = 1 << 18
_BATCH = 1 << 23
_PAIRS = 1 << 22


@dataclass(frozen=True)
class Cells:
    space: Space
    sieve: Sieve
    points: np.ndarray
    bucket_starts: np.ndarray
    first_buckets: np.ndarray  # of each group
    diagrams: dict[int, Voronoi]  # for the groups that are large enough to have several buckets

    choose_centres: ClassVar[Callable[..., np.ndarray]]

    @classmethod
    def build(
        cls, metric: Metric, points: np.ndarray, group_starts: np.ndarray, seed: int, threads: int
    ) -> tuple[Self, np.ndarray]:
        random = np.random.default_rng(seed % 2**64)
        by_parts = partial(_by_parts, threads=threads)
        # Samples are drawn by hash, so that the order of the rows does not matter.
        hashes = by_parts(lambda part: point_hashes(part, np.full(len(part), seed)), points)
        space = Space.fit(metric, take(points, _lowest(hashes, _AXES_SAMPLE)), random)
        codes = by_parts(lambda part: space.encode(space.frame.place(metric, part)), points)

        sizes = np.diff(group_starts)
        homes, counts, diagrams = np.zeros(len(points), np.int64), np.ones_like(sizes), {}
        for group in np.flatnonzero(sizes >= 4 * _SMALLEST_CELL).tolist():
            members = slice(*group_starts[group : group + 2])
            diagrams[group], homes[members] = cls._divide(
                space, codes[members], hashes[members], random, threads
            )
            counts[group] = len(diagrams[group].steepness)
        first_buckets = np.cumsum(counts) - counts
        homes += np.repeat(first_buckets, sizes)
        order = order_by(homes)

        sieve: Sieve
        if metric.norm == 2:
            sieve = CodeSieve(in_blocks(codes, order=order), space.ends, space.error)
        else:
            sieve = GapSieve(in_blocks(space.frame.place(metric, points), LANES, order))
        del codes
        starts = run_starts(homes[order])
        return cls(space, sieve, take(points, order), starts, first_buckets, diagrams), order

    @classmethod
    def _divide(
        cls,
        space: Space,
        codes: np.ndarray,
        hashes: np.ndarray,
        random: np.random.Generator,
        threads: int,
    ) -> tuple[Voronoi, np.ndarray]:
        """The cells of one group, none of them empty, and the cell of each of its points."""
        count = min(math.isqrt(len(codes)), len(codes) // _SMALLEST_CELL, _MOST_CELLS)
        sample = take(codes, _lowest(hashes, count * SAMPLE_PER_CENTRE))
        width = min(space.axes.width, CELL_AXES)
        centres = encode_centres(cls.choose_centres(sample, width, count, random))
        homes = _by_parts(partial(nearest_centres, in_blocks(centres)), codes, threads)
        order = order_by(homes)
        starts = run_starts(homes[order])[:-1]
        used = homes[order[starts]]
        largest = np.maximum.reduceat(codes[order, HALF_SQUARE], starts)
        return Voronoi.around(space, centres[used], largest), np.searchsorted(used, homes)

    def search(self, queries: Queries, runs: Runs, nearest: Nearest) -> None:
        metric, frame = self.space.metric, self.space.frame
        for part in _slices(len(queries), _BATCH // max(metric.width, 64)):
            found = Nearest(*(array[part] for array in nearest))
            batch = self._batch(queries, part, found)
            arguments = metric, frame, self.sieve, self.points, runs, batch, found
            for visits in self._visits(batch, queries.groups[part], found.scores.shape[1]):
                scan(*arguments, Survivors.empty(batch), visits)

    def _batch(self, queries: Queries, part: slice, found: Nearest) -> Batch:
        metric, frame, points = self.space.metric, self.space.frame, queries.points[part]
        placed = frame.place_queries(metric, points)
        lengths = np.sqrt(np.einsum("ij,ij->i", placed.coordinates, placed.coordinates))
        return Batch(
            points,
            queries.excluded[part],
            queries.reach[part],
            placed.coordinates,
            placed.slack,
            self.space.encode(placed.coordinates),
            # A neighbour is as long as the query, give or take the radius.
            2 * self.space.error * lengths.astype(np.float64),
            frame.radii(metric, points, placed, found.scores[:, 0]),
        )

    def _visits(self, batch: Batch, groups: np.ndarray, k: int) -> Iterator[Visits]:
        """Each query's home, then its other cells, which are chosen once the home is scanned."""
        divided = list(self._divided(groups))
        homes = np.zeros(len(groups), np.int64)
        for group, members in divided:
            centres = self.diagrams[group].centres
            homes[members] = nearest_centres(centres, take(batch.codes, members))
        buckets = self.first_buckets[groups] + homes
        order = order_by(buckets)
        edges = run_starts(buckets[order])
        yield self._to(buckets[order[edges[:-1]]], edges[:-1], edges[1:], order)

        for group, members in divided:
            # Queries with the same home want much the same cells.
            members = members[order_by(homes[members])]
            cells = self.first_buckets[group] + np.arange(len(self.diagrams[group].steepness))
            size = self.bucket_starts[cells[-1] + 1] - self.bucket_starts[cells[0]]
            few = 4 + int(4 * k * len(cells) // size)
            for part in _slices(len(members), _PAIRS // len(cells)):
                chosen = members[part]
                entries, counts = self.diagrams[group].visits(batch, chosen, homes[chosen], few)
                firsts = np.arange(len(counts.flat)) * len(chosen)
                yield self._to(
                    np.tile(cells, ROUNDS), firsts, firsts + counts.ravel(), entries.ravel()
                )

    def _divided(self, groups: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
        """Each group that has a diagram, with its queries."""
        order = order_by(groups)
        ordered = groups[order]
        for group in self.diagrams:
            first, last = np.searchsorted(ordered, [group, group + 1])
            if first < last:
                yield group, order[first:last]

    def _to(
        self, buckets: np.ndarray, firsts: np.ndarray, lasts: np.ndarray, entries: np.ndarray
    ) -> Visits:
        starts, ends = self.bucket_starts[buckets], self.bucket_starts[buckets + 1]
        return Visits(starts, ends, firsts, lasts, entries)


class KMeans(Cells):
    choose_centres = staticmethod(means)


class Hyperplanes(Cells):
    choose_centres = staticmethod(corners)


def _lowest(hashes: np.ndarray, count: int) -> np.ndarray:
    """The positions of the lowest hashes, lowest first."""
    chosen = np.argpartition(hashes, min(count, len(hashes)) - 1)[:count]
    return chosen[np.argsort(hashes[chosen])]


def _slices(size: int, step: int) -> list[slice]:
    return [slice(start, start + max(step, 1)) for start in range(0, size, max(step, 1))]


def _by_parts(
    function: Callable[[np.ndarray], np.ndarray], rows: np.ndarray, threads: int
) -> np.ndarray:
    """Apply a function of rows in parts that fit the cache, on several threads."""
    first, *others = _slices(len(rows), _PART // rows.shape[1])
    head = function(rows[first])
    results = np.empty((len(rows), *head.shape[1:]), head.dtype)
    results[first] = head

    def fill(part: slice) -> None:
        results[part] = function(rows[part])

    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(fill, others))
    return results
