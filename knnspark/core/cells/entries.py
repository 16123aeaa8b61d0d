"""An entry is a lower bound and a number in one int64, so that entries sort by their bounds."""

import numpy as np

from knnspark.core.compiled import inline


@inline
def entry(bound: float | np.float32, number: int) -> int:
    return max(int(np.float32(bound).view(np.int32)), 0) << 32 | number


@inline
def bound_of(packed: int) -> np.float32:
    return np.int32(packed >> 32).view(np.float32)


@inline
def number_of(packed: int) -> int:
    return packed & 0xFFFFFFFF
