"""Coordinates as int16, and Euclidean distances between them, a tile at a time.

A code is a row of 32-bit cells: half its squared length, its own scale, the length of what is
left after each stage of a scan, and then its coordinates, two to a cell. Integer products are
exact, so a distance is off only by the rounding of two codes: a fixed share of their lengths.
"""

import math

import numpy as np

from knnspark.core.cells.tile import HALF_SQUARE, SCALE, TAILS
from knnspark.core.compiled import inline, kernel
from knnspark.core.coordinates import EPSILON

_STAGE_SHARES = (0.72, 0.86)
HEADER = TAILS + len(_STAGE_SHARES) + 1
# The float32 arithmetic in `half_squares` is off by less than this share of the half squares.
ROUNDING = 16 * EPSILON

_LENGTH = 32000.0
_STAGE_STEP = 8


def stage_ends(held: np.ndarray) -> np.ndarray:
    """The cells at which a scan checks whether to go on, given the variance held by then."""
    last = -(-len(held) // 2)
    ends = -(-(np.searchsorted(held, _STAGE_SHARES) + 1) // _STAGE_STEP) * _STAGE_STEP // 2
    return HEADER + np.unique([*ends[ends <= 0.7 * last], last])


def code_error(width: int) -> float:
    """How far a code may be from its point, as a share of the point's length."""
    return 0.51 * math.sqrt(width) / _LENGTH


def encode(coordinates: np.ndarray, ends: np.ndarray) -> np.ndarray:
    codes = np.zeros((len(coordinates), ends[-1]), np.float32)
    _encode(np.ascontiguousarray(coordinates, np.float32), ends, codes, codes.view(np.int16))
    return codes


def decode(codes: np.ndarray, width: int) -> np.ndarray:
    return codes.view(np.int16)[:, 2 * HEADER :][:, :width] * codes[:, [SCALE]]


@kernel
def _encode(
    coordinates: np.ndarray, ends: np.ndarray, codes: np.ndarray, integers: np.ndarray
) -> None:
    for i in range(len(coordinates)):
        point, digits = coordinates[i], integers[i, 2 * HEADER :]
        scale = np.float32(max(_length(point), 1e-14) / _LENGTH)
        inverse = np.float32(1) / scale
        for j in range(len(point)):
            digits[j] = np.int32(np.rint(point[j] * inverse))
        codes[i, HALF_SQUARE] = _square(digits) * (1 - ROUNDING) / 2 * scale * scale
        codes[i, SCALE] = scale
        for stage in range(len(ends)):
            tail = digits[2 * (ends[stage] - HEADER) :]
            codes[i, TAILS + stage] = math.sqrt(_square(tail)) * scale


@inline
def _square(digits: np.ndarray) -> int:
    total = np.int32(0)
    for j in range(len(digits)):
        total = np.int32(total + np.int32(digits[j]) * np.int32(digits[j]))
    return total


@inline
def _length(point: np.ndarray) -> float:
    # Four sums, so that none waits for the last addition.
    a = b = c = d = np.float32(0)
    whole = len(point) // 4
    for j in range(whole):
        a += point[4 * j] * point[4 * j]
        b += point[4 * j + 1] * point[4 * j + 1]
        c += point[4 * j + 2] * point[4 * j + 2]
        d += point[4 * j + 3] * point[4 * j + 3]
    for j in range(4 * whole, len(point)):
        a += point[j] * point[j]
    return math.sqrt(a + b + c + d)
