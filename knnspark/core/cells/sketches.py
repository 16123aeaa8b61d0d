"""The leading coordinates as bytes on one grid, for a filter four times as cheap as float32.

Half the squared distance between two sketches is summed in 16 bits. A sum that wraps around, like
a coordinate that is clipped, only makes points seem nearer.
"""

import math
from typing import NamedTuple

import numpy as np

from knnspark.core.cells.codes import HEADER, SCALE
from knnspark.core.compiled import inline, kernel

# Stored bytes are shifted by this much, to be unsigned. Two products then just fit an int16.
_EDGE = 90
_GREATEST_SUM = 0xFFFF
# A cell serves two stored points, so it holds a query's uint16 twice.
TWICE = 0x10001
# Neighbours agree best along the leading axes, so more of their distance lies along the others.
_NEIGHBOURS_LEAVE_OUT = 1.75


class Grid(NamedTuple):
    width: int
    step: float
    left_out: float  # the share of the variance that is not in a sketch

    @classmethod
    def fit(cls, leading: np.ndarray, left_out: float) -> "Grid":
        """As fine as can be, while few coordinates are clipped and few sums wrap around."""
        width = leading.shape[1] + leading.shape[1] % 2
        gaps = np.linalg.norm(leading - np.roll(leading, 1, axis=0), axis=1)
        far = min(np.quantile(gaps, 0.99), 3 * np.median(gaps))
        steps = min(0.9 * math.sqrt(2 * _GREATEST_SUM), 0.75 * _EDGE * math.sqrt(width))
        return cls(width, max(float(far) / steps, 1e-10), left_out)

    def sketch(self, codes: np.ndarray, *, stored: bool) -> tuple[np.ndarray, np.ndarray]:
        """For each code, a uint16 to start a sum with and then pairs of bytes; and its error.

        With b = x + _EDGE stored, |q - x|² / 2 = |x|² / 2 + (|q|² / 2 + _EDGE Σq) + Σ b (-q).
        """
        sketches = np.empty((len(codes), 1 + self.width // 2), np.uint16)
        errors = np.empty(len(codes), np.float32)
        _sketch(self, codes, codes.view(np.int16), stored, sketches, sketches.view(np.int8), errors)
        if not stored:
            sketches = (sketches.astype(np.uint32) * TWICE).view(np.float32)
        return sketches, errors


@inline
def greatest_sum(grid: Grid, radius: float, errors: float, reach: float) -> int:
    """For two sketches within the radius, each of which has rounded its half square up.

    Short of full reach, it bets that errors are not at their worst, and that what the sketches
    leave out adds its share to the distance.
    """
    kept = 1 - _NEIGHBOURS_LEAVE_OUT * grid.left_out * (1 - reach)
    steps = radius / grid.step * math.sqrt(kept) + errors * reach
    return int(min(steps * steps / 2 + 2, _GREATEST_SUM))


@kernel
def _sketch(
    grid: Grid,
    codes: np.ndarray,
    integers: np.ndarray,
    stored: bool,
    sketches: np.ndarray,
    cells: np.ndarray,
    errors: np.ndarray,
) -> None:
    edge, sign, shift = np.float32(_EDGE), np.int32(1 if stored else -1), np.int32(_EDGE * stored)
    for i in range(len(codes)):
        digits, out = integers[i, 2 * HEADER :], cells[i, 2:]
        scale = np.float32(codes[i, SCALE] / grid.step)
        square = total = missed = np.int32(0)
        for j in range(grid.width):
            value = min(max(np.float32(digits[j]) * scale, -edge), edge)
            whole = np.int32(np.rint(value))
            out[j] = sign * whole + shift
            # In whole 128ths, rounded up, because only a sum of integers vectorises.
            miss = np.int32(abs(value - np.float32(whole)) * np.float32(128) + np.float32(1.01))
            square, total = np.int32(square + whole * whole), np.int32(total + whole)
            missed = np.int32(missed + miss * miss)
        sketches[i, 0] = (square + 1) // 2 + (_EDGE - shift) * total
        errors[i] = math.sqrt(missed) / 128
