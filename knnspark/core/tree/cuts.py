"""Orders points by median cuts, so that every aligned run of them is compact."""

from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
from numba import float32, int64
from numba.cpython.unsafe.numbers import leading_zeros

from knnspark.core.compiled import inline, kernel
from knnspark.core.lanes import LANE_BITS
from knnspark.core.selection import select

_FEWEST_SAMPLED = 64
# A little of a second axis settles ties, which would otherwise fall on both sides at random.
_TILT = 2.0**-10
# Gaps sort last, so that points which lack the same coordinates end up together.
_GAP = 1e3
_SMALLEST_SHARE = 1 << 16


class Cuts(NamedTuple):
    """For each boundary between buckets, the axes and the height of the cut that fell there."""

    axes: np.ndarray
    heights: np.ndarray

    @classmethod
    def make(
        cls, coordinates: np.ndarray, group_starts: np.ndarray, threads: int
    ) -> tuple["Cuts", np.ndarray]:
        boundaries = (len(coordinates) >> LANE_BITS) + 1
        cuts = cls(np.zeros((boundaries, 2), np.int32), np.zeros(boundaries, np.float32))
        # An entry has a height in its high half, and the point's number in its low half.
        entries = np.arange(len(coordinates))

        def cut(ranges: np.ndarray, largest_left: int) -> np.ndarray:
            left = np.empty((len(cuts.heights) if largest_left else 0, 2), np.int64)
            spreads = np.empty((2, coordinates.shape[1]))
            stack = np.empty((64, 2), np.int64)
            return left[
                : _cut(coordinates, ranges, largest_left, cuts, entries, spreads, stack, left)
            ]

        groups = np.column_stack([group_starts[:-1], group_starts[1:]])
        shares = cut(groups, max(len(entries) // threads, _SMALLEST_SHARE))
        with ThreadPoolExecutor(threads) as pool:
            parts = np.array_split(shares, 4 * threads)
            list(pool.map(lambda part: cut(part, 0), parts))
        return cuts, entries & 0xFFFFFFFF

    def homes(self, coordinates: np.ndarray, ranges: np.ndarray) -> np.ndarray:
        """The first point of the bucket that each query falls in."""
        homes = np.empty(len(coordinates), np.int64)
        _find_homes(self, coordinates, ranges, homes)
        return homes


@inline
def _middle(start: int, end: int) -> int:
    """The roundest bucket boundary inside the range, or 0 if the range lies in one bucket."""
    first, last = start >> LANE_BITS, (end - 1) >> LANE_BITS
    if first >= last:
        return 0
    shift = 63 - leading_zeros(first ^ last)
    return last >> shift << shift << LANE_BITS


@inline
def _value(point: np.ndarray, axis: int) -> float:
    return point[axis] if point[axis] == point[axis] else float32(_GAP)


@inline
def _height(point: np.ndarray, axis: int, second_axis: int) -> float:
    return float32(_value(point, axis) + float32(_TILT) * _value(point, second_axis))


@kernel
def _cut(
    coordinates: np.ndarray,
    ranges: np.ndarray,
    largest_left: int,
    cuts: Cuts,
    entries: np.ndarray,
    spreads: np.ndarray,
    stack: np.ndarray,
    left: np.ndarray,
) -> int:
    """Cut ranges down to `largest_left` points. Lists those left to cut, and returns how many."""
    count = 0
    for i in range(len(ranges)):
        stack[0, 0], stack[0, 1] = ranges[i, 0], ranges[i, 1]
        depth = 1
        while depth:
            depth -= 1
            start, end = stack[depth, 0], stack[depth, 1]
            middle = _middle(start, end)
            if middle and end - start <= largest_left:
                left[count, 0], left[count, 1] = start, end
                count += 1
            elif middle:
                _cut_once(
                    coordinates,
                    entries[start:end],
                    middle - start,
                    spreads,
                    cuts,
                    middle >> LANE_BITS,
                )
                stack[depth, 0] = middle
                stack[depth + 1, 0], stack[depth + 1, 1] = start, middle
                depth += 2
    return count


@inline
def _cut_once(
    coordinates: np.ndarray,
    entries: np.ndarray,
    middle: int,
    spreads: np.ndarray,
    cuts: Cuts,
    at: int,
) -> None:
    axis, second_axis = _widest_axes(coordinates, entries, spreads)
    for i in range(len(entries)):
        point = entries[i] & 0xFFFFFFFF
        bits = int64(np.float32(_height(coordinates[point], axis, second_axis)).view(np.int32))
        entries[i] = (bits ^ ((bits >> 31) & 0x7FFFFFFF)) << 32 | point
    select(entries, middle)
    cuts.axes[at, 0], cuts.axes[at, 1] = axis, second_axis
    cuts.heights[at] = _height(coordinates[entries[middle] & 0xFFFFFFFF], axis, second_axis)


@inline
def _widest_axes(
    coordinates: np.ndarray, entries: np.ndarray, spreads: np.ndarray
) -> tuple[int, int]:
    """The two axes along which a sample varies the most."""
    sums, deviations = spreads[0], spreads[1]
    step = max(len(entries) // max(_FEWEST_SAMPLED, len(entries) >> 4), 1)
    count = (len(entries) + step - 1) // step
    origin = coordinates[entries[0] & 0xFFFFFFFF]
    for j in range(len(sums)):
        sums[j] = deviations[j] = 0.0
    for i in range(count):
        point = coordinates[entries[i * step] & 0xFFFFFFFF]
        for j in range(len(sums)):
            shift = np.float64(_value(point, j) - _value(origin, j))
            sums[j] += shift
            deviations[j] += shift * shift
    for j in range(len(sums)):
        deviations[j] -= sums[j] * sums[j] / count
    widest, second = int64(0), len(sums) - 1
    for j in range(1, len(sums)):
        if deviations[j] > deviations[widest]:
            widest, second = j, widest
        elif deviations[j] > deviations[second]:
            second = j
    return widest, second


@kernel
def _find_homes(cuts: Cuts, coordinates: np.ndarray, ranges: np.ndarray, homes: np.ndarray) -> None:
    for i in range(len(coordinates)):
        start, end = ranges[i, 0], ranges[i, 1]
        while start >> LANE_BITS < (end - 1) >> LANE_BITS:
            middle = _middle(start, end)
            at = middle >> LANE_BITS
            above = _height(coordinates[i], cuts.axes[at, 0], cuts.axes[at, 1]) >= cuts.heights[at]
            start += above * (middle - start)
            end = middle + above * (end - middle)
        homes[i] = start
