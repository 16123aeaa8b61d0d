"""Turns coordinates to their principal axes, so that the first few tell most of a distance."""

from typing import NamedTuple

import numpy as np

from knnspark.core.cells.tile import (
    BLOCK,
    HEIGHT,
    empty_panel,
    in_blocks,
    put_row,
    store_products,
)
from knnspark.core.compiled import kernel
from knnspark.core.coordinates import EPSILON

_MOST_AXES = 256
_REFLECTIONS = 64
# Axes are dropped once those before them hold this share of the variance.
_ENOUGH = 0.95


class Axes(NamedTuple):
    """A projection onto the leading axes or, where those would leave out too much, a rotation.

    The rotation is x - x @ first @ second: a few reflections, far cheaper than a square matrix.
    """

    first: np.ndarray
    second: np.ndarray | None
    held: np.ndarray  # the share of the variance in each axis and those before it

    @classmethod
    def fit(cls, sample: np.ndarray, most: int | None, random: np.random.Generator) -> "Axes":
        sample = _tamed(sample)
        directions = _principal_directions(sample[::2], min(most or _MOST_AXES, _MOST_AXES), random)
        # Measured on other rows, since any directions fit the rows that they were chosen for.
        others = sample[len(sample) > 1 :: 2]
        held = np.cumsum(np.square(others @ directions).sum(0)) / (np.square(others).sum() or 1)
        if most or held[-1] >= _ENOUGH or len(held) == sample.shape[1]:
            count = -(-(np.searchsorted(held, _ENOUGH) + 1) // BLOCK) * BLOCK
            return cls(in_blocks(directions.T[:count]), None, held[:count])
        first, second = _reflections(directions[:, :_REFLECTIONS])
        rest = np.linspace(held[_REFLECTIONS - 1], 1, sample.shape[1] - _REFLECTIONS + 1)
        held = np.concatenate([held[: _REFLECTIONS - 1], rest])
        return cls(in_blocks(first.T), in_blocks(second.T), held)

    @property
    def width(self) -> int:
        return len(self.held)

    @property
    def error(self) -> float:
        """How far rounding may move a turned point, as a share of its length."""
        return 4 * (self.first.shape[1] + 16) * EPSILON

    def turn(self, coordinates: np.ndarray) -> np.ndarray:
        turned = _product(coordinates, self.first)
        if self.second is None:
            return turned[:, : self.width]
        return coordinates - _product(turned, self.second)[:, : self.width]

    def turn_back(self, leading: np.ndarray) -> np.ndarray:
        """The coordinates of vectors that are given along the first few axes."""
        count = leading.shape[1]
        axes = _columns(self.first)
        if self.second is not None:
            axes = np.eye(self.width, count) - axes @ _columns(self.second)[:, :count]
        return leading.astype(np.float64) @ axes[:, :count].T


def _tamed(sample: np.ndarray) -> np.ndarray:
    """Centred, and with the longest rows shortened, so that outliers don't claim the axes."""
    centred = sample.astype(np.float64)
    for _ in range(2):
        lengths = np.linalg.norm(centred, axis=1, keepdims=True)
        longest = np.quantile(lengths, 0.9) or 1.0
        centred /= np.maximum(lengths, longest)
        centred -= centred.mean(axis=0)
    return centred.astype(np.float32)


def _principal_directions(rows: np.ndarray, count: int, random: np.random.Generator) -> np.ndarray:
    """Orthonormal columns, by falling variance. Wide rows get a randomised approximation."""
    basis = np.eye(rows.shape[1], min(count, rows.shape[1]))
    if count < rows.shape[1]:
        basis = random.standard_normal(basis.shape)
        for _ in range(2):
            basis = np.linalg.qr((rows.T @ (rows @ basis.astype(np.float32))).astype(np.float64))[0]
    within = (rows @ basis.astype(np.float32)).astype(np.float64)
    return basis @ np.linalg.eigh(within.T @ within)[1][:, ::-1]


def _reflections(directions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The Householder reflections that make these the first axes, in compact WY form."""
    packed, weights = np.linalg.qr(directions, mode="raw")
    normals = np.tril(packed.T, -1) + np.eye(*directions.shape)
    coupling = np.eye(len(weights)) + weights[:, None] * np.triu(normals.T @ normals, 1)
    return normals, np.linalg.solve(coupling, weights[:, None] * normals.T)


def _columns(blocks: np.ndarray) -> np.ndarray:
    return np.hstack(list(blocks))


def _product(rows: np.ndarray, blocks: np.ndarray) -> np.ndarray:
    """Unlike BLAS, this rounds a row alike whichever rows come with it."""
    products = np.empty((len(rows) + HEIGHT, len(blocks) * BLOCK), np.float32)
    _multiply(rows, blocks, empty_panel(rows.shape[1]), products)
    return products[: len(rows)]


@kernel
def _multiply(
    rows: np.ndarray, blocks: np.ndarray, panel: np.ndarray, products: np.ndarray
) -> None:
    for first in range(0, len(rows), HEIGHT):
        for i in range(min(HEIGHT, len(rows) - first)):
            put_row(panel, i, rows[first + i])
        for b in range(len(blocks)):
            out = products[first, b * BLOCK :]
            store_products(out, products.shape[1], panel, blocks[b], len(panel))
