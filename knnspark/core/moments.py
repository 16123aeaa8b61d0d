"""Each column's mean and deviation, from exact sums, so that no order of rows changes a bit."""

import math
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from knnspark.core.compiled import kernel

# A mantissa is cut into three limbs, whose products add up in an int64 for this many rows.
_LIMB_BITS = 18
_ROWS_AT_ONCE = 1 << 24
_COLUMNS_AT_ONCE = 16
_EXPONENTS = 2047
_SMALLEST = Fraction(1, 1 << 1074)


@dataclass(frozen=True)
class Moments:
    """Gaps (NaN) are left out. Sums are Python integers, in units of the smallest float64."""

    counts: np.ndarray
    sums: np.ndarray
    squares: np.ndarray
    low: np.ndarray
    high: np.ndarray

    @classmethod
    def of(cls, points: np.ndarray, columns: np.ndarray) -> "Moments":
        size = len(columns)
        counts, sums, squares = np.zeros(size, int), np.zeros(size, object), np.zeros(size, object)
        low, high = np.full(size, np.inf), np.full(size, -np.inf)
        for first in range(0, size, _COLUMNS_AT_ONCE):
            some = slice(first, first + _COLUMNS_AT_ONCE)
            for start in range(0, len(points), _ROWS_AT_ONCE):
                bins = np.zeros((len(columns[some]), _EXPONENTS, 8), np.int64)
                _add_up(
                    points[start : start + _ROWS_AT_ONCE],
                    columns[some],
                    bins,
                    low[some],
                    high[some],
                )
                counts[some] += bins[:, :, 0].sum(axis=1)
                for j, exponent in np.argwhere(bins[:, :, 0]).tolist():
                    _, *limbs = bins[j, exponent].tolist()
                    shift = max(exponent - 1, 0)
                    sums[first + j] += _joined(limbs[:2], 2 * _LIMB_BITS) << shift
                    squares[first + j] += _joined(limbs[2:], _LIMB_BITS) << 2 * shift
        return cls(counts, sums, squares, low, high)

    def __add__(self, other: "Moments") -> "Moments":
        return Moments(
            self.counts + other.counts,
            self.sums + other.sums,
            self.squares + other.squares,
            np.minimum(self.low, other.low),
            np.maximum(self.high, other.high),
        )

    def means(self) -> np.ndarray:
        """0 for a column with no value."""
        pairs = zip(self.sums, self.counts.clip(1).tolist(), strict=True)
        return np.array([float(total * _SMALLEST / count) for total, count in pairs])

    def deviations(self) -> np.ndarray:
        """The population's, and exactly 0 for a constant column."""
        columns = zip(self.counts.clip(1).tolist(), self.sums, self.squares, strict=True)
        return np.array(
            [
                float(math.isqrt(n * squares - total**2) * _SMALLEST / n)
                for n, total, squares in columns
            ]
        )


def _joined(limbs: list[int], bits: int) -> int:
    return sum(limb << bits * place for place, limb in enumerate(limbs))


@kernel
def _add_up(
    points: np.ndarray, columns: np.ndarray, bins: np.ndarray, low: np.ndarray, high: np.ndarray
) -> None:
    """For each column and exponent: a count, the mantissas' two parts, and their squares' five."""
    mask = (1 << _LIMB_BITS) - 1
    for i in range(len(points)):
        for j in range(len(columns)):
            value = np.float64(points[i, columns[j]] + 0.0)
            bits = np.float64(value).view(np.int64)
            exponent = bits >> 52 & 0x7FF
            if exponent == _EXPONENTS:
                continue
            low[j], high[j] = min(low[j], value), max(high[j], value)
            mantissa = bits & (1 << 52) - 1 | (exponent > 0) << 52
            a, b, c = mantissa & mask, mantissa >> _LIMB_BITS & mask, mantissa >> 2 * _LIMB_BITS
            sign = bits >> 63 | 1
            totals = bins[j, exponent]
            totals[0] += 1
            totals[1] += sign * (b << _LIMB_BITS | a)
            totals[2] += sign * c
            totals[3] += a * a
            totals[4] += 2 * a * b
            totals[5] += 2 * a * c + b * b
            totals[6] += 2 * b * c
            totals[7] += c * c
