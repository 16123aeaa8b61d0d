"""The search: stored rows in, and then the nearest of them for any queries."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from knnspark.core.families import Buckets, choose_family
from knnspark.core.metrics import Metric
from knnspark.core.nearest import NO_ROW, Nearest, Runs
from knnspark.core.tables import Queries, Rows, take
from knnspark.core.ties import mixed, order_by, point_hashes, representatives, run_starts, tie_keys
from knnspark.core.tree import Tree


@dataclass(frozen=True)
class Recipe:
    """How to index any part of a stored table, so that all parts rank rows alike."""

    metric: Metric
    hashing: str = "auto"
    by_id: bool = False
    seed: int = 0
    approximate: bool = False


@dataclass(frozen=True)
class Index:
    groups: np.ndarray  # sorted; the buckets know a group by its position here
    buckets: Buckets
    runs: Runs
    origins: np.ndarray  # where each row of the runs stood in the rows that were given

    @classmethod
    def build(cls, rows: Rows, recipe: Recipe, threads: int = 1) -> Self:
        places = point_hashes(rows.points, rows.groups ^ recipe.seed)
        with ThreadPoolExecutor(threads) as pool:
            ordering = pool.submit(tie_keys, rows, places, recipe.by_id)
            merging = pool.submit(representatives, rows.points, rows.groups, places)
        keys, leaders = ordering.result(), merging.result()

        # Buckets hold each point once, so that a million equal rows cost no more than one.
        distinct = np.flatnonzero(leaders == np.arange(len(rows)))
        distinct = distinct[np.argsort(rows.groups[distinct], kind="stable")]
        group_starts = run_starts(rows.groups[distinct])
        as_given = np.array_equal(distinct, np.arange(len(rows)))
        points = rows.points if as_given else take(rows.points, distinct)
        family = choose_family(recipe.hashing, recipe.metric, points)
        if recipe.approximate and family is Tree:
            # Its cuts depend on the order of the points, and so would an approximate answer.
            by_hash = np.lexsort((places[distinct], rows.groups[distinct]))
            distinct, points = distinct[by_hash], take(points, by_hash)
        buckets, order = family.build(recipe.metric, points, group_starts, recipe.seed, threads)

        starts, origins = _rows_by_point(distinct[order], leaders, keys)
        ids = rows.names[origins] if recipe.by_id else rows.names[:0].copy()
        runs = Runs(starts, keys[origins], ids)
        return cls(rows.groups[distinct[group_starts[:-1]]], buckets, runs, origins)

    def search(self, queries: Queries, k: int) -> Nearest:
        """The k nearest rows of each query, nearest first, numbered as they were given."""
        positions = np.searchsorted(self.groups, queries.groups) % len(self.groups)
        known = self.groups[positions] == queries.groups
        # Equal queries are searched once. They can be costly, when all rows tie for them.
        leaders = _equal_queries(queries)
        asked = known & (leaders == np.arange(len(queries)))
        queries = replace(queries, groups=positions)
        if asked.all():
            return self._search(queries, k)
        found = self._search(queries.take(np.flatnonzero(asked)), k)
        nearest = Nearest.empty(queries.bounds, k)
        nearest.put(np.flatnonzero(known), found.take(asked.cumsum()[leaders[known]] - 1))
        return nearest

    def _search(self, queries: Queries, k: int) -> Nearest:
        nearest = Nearest.empty(queries.bounds, k)
        if len(queries):
            points = queries.points.astype(np.float64, copy=False)
            self.buckets.search(replace(queries, points=points), self.runs, nearest)
            nearest.sort()
        rows = np.where(nearest.rows == NO_ROW, nearest.rows, self.origins.take(nearest.rows))
        return nearest._replace(rows=rows)


def _equal_queries(queries: Queries) -> np.ndarray:
    terms = queries.groups
    for term in (queries.excluded, queries.bounds, queries.reach):
        terms = mixed(terms, term.view(np.int64))
    return representatives(queries.points, terms, point_hashes(queries.points, terms))


def _rows_by_point(
    points: np.ndarray, leaders: np.ndarray, keys: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Where each point's run starts, and the rows of all the runs, each run in key order."""
    if len(points) == len(leaders):
        return np.arange(len(points) + 1, dtype=np.int32), points.astype(np.int32)
    positions = np.empty(len(leaders), np.int64)
    positions[points] = np.arange(len(points))
    positions = positions[leaders]
    rows = order_by(positions)
    starts = run_starts(positions[rows])
    lengths = np.diff(starts)
    shared = np.repeat(lengths > 1, lengths)
    by_key = rows[shared][np.argsort(keys[rows[shared]])]
    rows[shared] = by_key[order_by(positions[by_key])]
    return starts.astype(np.int32), rows.astype(np.int32)
