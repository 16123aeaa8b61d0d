"""The points' coordinates and the boxes around them, laid out for vector scans."""

from typing import NamedTuple

import numpy as np

from knnspark.core.compiled import kernel
from knnspark.core.lanes import LANES


class Boxes(NamedTuple):
    """Level 0 is the points; each entry of a higher level is the box around a block below it.

    A block holds LANES entries, coordinate by coordinate. NaN stands for any value.
    """

    points: np.ndarray  # block, coordinate, lane
    corners: np.ndarray  # block, coordinate, low or high, lane
    level_starts: np.ndarray  # the first block in `corners` of each level from 1 up

    @classmethod
    def around(cls, coordinates: np.ndarray, order: np.ndarray) -> "Boxes":
        points, low, high = _blocks(coordinates, order)
        levels = []
        while True:
            order = np.arange(len(low))
            (lows, low, _), (highs, _, high) = _blocks(low, order), _blocks(high, order)
            levels.append(np.stack([lows, highs], axis=2))
            if len(low) == 1:
                starts = np.cumsum([0, 0, *map(len, levels)])[:-1]
                return cls(points, np.concatenate(levels), starts)


def _blocks(entries: np.ndarray, order: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The entries in blocks, and the least and greatest coordinates of each block."""
    shape = (-(-len(order) // LANES), entries.shape[1])
    blocks = np.empty((*shape, LANES), np.float32)
    low, high = np.empty(shape, np.float32), np.empty(shape, np.float32)
    _fill(entries, order, blocks, low, high)
    return blocks, low, high


@kernel
def _fill(
    entries: np.ndarray, order: np.ndarray, blocks: np.ndarray, low: np.ndarray, high: np.ndarray
) -> None:
    for block in range(len(blocks)):
        for lane in range(LANES):
            entry = entries[order[min(block * LANES + lane, len(order) - 1)]]
            for j in range(len(entry)):
                blocks[block, j, lane] = entry[j]
        for j in range(entries.shape[1]):
            least, most, total = np.float32(np.inf), np.float32(-np.inf), np.float32(0)
            for value in blocks[block, j]:
                least = value if value < least else least
                most = value if value > most else most
                total += value
            low[block, j] = least if total == total else total
            high[block, j] = most if total == total else total
