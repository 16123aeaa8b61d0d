"""Coordinates as int16, which give Euclidean distances to about four digits.

A code is a row of 32-bit cells: half its squared length, its own scale, and then its coordinates,
two to a cell. Integer products are exact, so a distance is off only by the rounding of two codes:
a fixed share of their lengths.
"""

import math

import numpy as np

from knnspark.core.cells.tile import BLOCK, inner_product
from knnspark.core.compiled import inline, kernel
from knnspark.core.coordinates import EPSILON

HALF_SQUARE, SCALE, HEADER = range(3)
# Float32 puts half a squared distance off by less than this share of the codes' half squares.
ROUNDING = 16 * EPSILON
_LENGTH = 32000.0


def code_error(width: int) -> float:
    """How far a code may be from its point, as a share of the point's length."""
    return 0.51 * math.sqrt(width) / _LENGTH


def encode(coordinates: np.ndarray) -> np.ndarray:
    cells = -(-coordinates.shape[1] // (2 * BLOCK)) * BLOCK
    codes = np.zeros((len(coordinates), HEADER + cells), np.float32)
    _encode(np.ascontiguousarray(coordinates, np.float32), codes, codes.view(np.int16))
    return codes


def decode(codes: np.ndarray, width: int) -> np.ndarray:
    return codes.view(np.int16)[:, 2 * HEADER :][:, :width] * codes[:, [SCALE]]


@inline
def half_square(a: np.ndarray, b: np.ndarray) -> float:
    """At most half the squared distance between two codes."""
    return a[HALF_SQUARE] + b[HALF_SQUARE] - np.float32(_product(a, b)) * a[SCALE] * b[SCALE]


@inline
def _product(a: np.ndarray, b: np.ndarray) -> int:
    return inner_product(a[HEADER:], b[HEADER:], np.uint64(len(a)) // np.uint64(BLOCK))


@kernel
def _encode(coordinates: np.ndarray, codes: np.ndarray, integers: np.ndarray) -> None:
    for i in range(len(coordinates)):
        point, code, digits = coordinates[i], codes[i], integers[i, 2 * HEADER :]
        scale = code[SCALE] = np.float32(max(_length(point), 1e-14) / _LENGTH)
        inverse = np.float32(1) / scale
        for j in range(len(point)):
            digits[j] = np.int32(np.rint(point[j] * inverse))
        code[HALF_SQUARE] = _product(code, code) * (1 - ROUNDING) / 2 * scale * scale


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
