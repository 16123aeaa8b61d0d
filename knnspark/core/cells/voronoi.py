"""Cells around centres: which one holds a point, and which ones a query has to visit.

A point lies on its own centre's side of the bisector between that centre and any other. So a
query is no nearer to a cell than to the bisector between that cell and the query's home.
"""

from typing import NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from knnspark.core.cells.axes import CELL_AXES
from knnspark.core.cells.codes import (
    HALF_SQUARE,
    ROUNDING,
    decode,
)
from knnspark.core.cells.entries import bound_of, entry, number_of
from knnspark.core.cells.sieves import Batch
from knnspark.core.cells.space import Space
from knnspark.core.cells.tile import (
    BLOCK,
    HEIGHT,
    below,
    empty_panel,
    in_blocks,
    put_row,
    store_half_squares,
)
from knnspark.core.compiled import inline, kernel
from knnspark.core.selection import select

# A query visits its nearest few cells first, so that it meets the rest with a tight radius.
ROUNDS = 2
# A margin is a difference of rounded distances, and so was each point's choice of a centre.
_DOUBT = np.float32(8 * ROUNDING)


def nearest_centres(blocks: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """For each code, the number of the nearest of the centres, which are codes in blocks."""
    homes = np.empty(len(codes), np.int64)
    panel, distances = _scratch(blocks)
    _find_homes(blocks, codes, panel, distances, distances.view(np.int32), homes)
    return homes


class Voronoi(NamedTuple):
    centres: np.ndarray  # codes in blocks
    steepness: np.ndarray  # [home, cell]: the distance from their bisector, per unit of margin
    home_doubt: np.ndarray  # how far rounding may have moved a margin, on account of its home
    cell_doubt: np.ndarray  # and on account of the other cell, and the points put in it
    stretch: float  # the most by which the metric's norm and the Euclidean one differ

    @classmethod
    def around(cls, space: Space, centres: np.ndarray, largest: np.ndarray) -> "Voronoi":
        """`largest` is the greatest half square among the codes in each cell."""
        norm = space.metric.norm
        stretch = space.metric.width ** abs(1 / norm - 1 / 2)
        normals = decode(centres, min(space.axes.width, CELL_AXES)).astype(np.float64)
        spans = _dual_distances(normals if norm == 2 else space.axes.turn_back(normals), norm)
        steepness = 1 / (np.maximum(spans, 1e-18) * (1 + 2 * stretch * space.error))
        own = centres[:, HALF_SQUARE]
        doubts = _DOUBT * own, _DOUBT * (own + largest)
        return cls(in_blocks(centres), steepness.astype(np.float32), *doubts, stretch)

    def visits(
        self, batch: Batch, queries: np.ndarray, homes: np.ndarray, few: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """The queries that may want each cell, as entries [round, cell, :count], and the counts."""
        cells = len(self.steepness)
        visits = np.empty((ROUNDS, cells, len(queries)), np.int64)
        counts = np.zeros((ROUNDS, cells), np.int64)
        wanted = np.empty(cells + BLOCK, np.int64)
        _list_visits(
            self, batch, queries, homes, few, *_scratch(self.centres), wanted, visits, counts
        )
        return visits, counts


def _dual_distances(centres: np.ndarray, norm: float) -> np.ndarray:
    """At least the distances in the dual norm, which by Hölder turn margins into distances."""
    from scipy.spatial.distance import pdist, squareform

    distances = pdist(centres)
    if share := abs(2 / norm - 1):
        extreme = pdist(centres, "chebyshev" if norm < 2 else "cityblock")
        distances = distances ** (1 - share) * extreme**share
    return squareform(distances)


def _scratch(blocks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return empty_panel(blocks.shape[1]), np.empty((HEIGHT, len(blocks) * BLOCK), np.float32)


@inline
def _measure(blocks: np.ndarray, panel: np.ndarray, distances: np.ndarray) -> None:
    for b in range(len(blocks)):
        out = distances[0, b * BLOCK :]
        store_half_squares(out, distances.shape[1], panel, blocks[b], len(panel))


@kernel
def _find_homes(
    blocks: np.ndarray,
    codes: np.ndarray,
    panel: np.ndarray,
    distances: np.ndarray,
    bits: np.ndarray,
    homes: np.ndarray,
) -> None:
    """`bits` is a view of `distances`: they sort alike, and a minimum of integers vectorises."""
    for first in range(0, len(codes), HEIGHT):
        count = min(HEIGHT, len(codes) - first)
        for i in range(count):
            put_row(panel, i, codes[first + i, : len(panel)])
        _measure(blocks, panel, distances)
        for i in range(count):
            homes[first + i] = _first_least(bits[i])


@inline
def _first_least(values: np.ndarray) -> np.int32:
    least, first = values[0], np.int32(len(values))
    for j in range(len(values)):
        least = min(least, values[j])
    for j in range(len(values)):
        first = min(first, np.int32(j) if values[j] == least else np.int32(len(values)))
    return first


@kernel
def _list_visits(
    voronoi: Voronoi,
    batch: Batch,
    queries: np.ndarray,
    homes: np.ndarray,
    few: int,
    panel: np.ndarray,
    distances: np.ndarray,
    wanted: np.ndarray,
    visits: np.ndarray,
    counts: np.ndarray,
) -> None:
    for first in range(0, len(queries), HEIGHT):
        count = min(HEIGHT, len(queries) - first)
        for i in range(count):
            put_row(panel, i, batch.codes[queries[first + i], : len(panel)])
        _measure(voronoi.centres, panel, distances)
        for i in range(count):
            q, home = queries[first + i], homes[queries[first + i]]
            _bound_cells(voronoi, batch, q, home, distances[i])
            limit = batch.radii[q] * batch.reach[q]
            size = _want(distances[i], limit, home, counts.shape[1], wanted)
            if size > few:
                select(wanted[:size], few)
            for rank in range(size):
                turn, cell = np.int64(rank >= few), number_of(wanted[rank])
                visits[turn, cell, counts[turn, cell]] = entry(bound_of(wanted[rank]), q)
                counts[turn, cell] += 1


@inline
def _bound_cells(voronoi: Voronoi, batch: Batch, q: int, home: int, distances: np.ndarray) -> None:
    """Turn a query's distances to the centres into lower bounds on those to the cells."""
    own_doubt = _DOUBT * batch.codes[q, HALF_SQUARE]
    level = distances[home] + voronoi.home_doubt[home] + own_doubt
    steepness, error = voronoi.steepness[home], np.float32(voronoi.stretch * batch.errors[q])
    for cell in range(len(steepness)):
        margin = distances[cell] - level - voronoi.cell_doubt[cell]
        distances[cell] = margin * steepness[cell] - error


@inline
def _want(bounds: np.ndarray, limit: float, home: int, cells: int, wanted: np.ndarray) -> np.int64:
    size = np.int64(0)
    for at in range(0, cells, BLOCK):
        found = below(bounds, at, limit)
        while found:
            cell = at + trailing_zeros(found)
            found &= found - 1
            wanted[size] = entry(bounds[cell], cell)
            size += (cell != home) & (cell < cells)
    return size
