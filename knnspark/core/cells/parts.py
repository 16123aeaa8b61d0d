"""Works through many rows in parts, which bounds memory and keeps each part in the cache."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np

_VALUES_IN_A_PART = 1 << 18


def slices(size: int, step: int) -> list[slice]:
    return [slice(start, start + max(step, 1)) for start in range(0, size, max(step, 1))]


def by_parts(
    function: Callable[[np.ndarray], np.ndarray], rows: np.ndarray, threads: int, width: int = 0
) -> np.ndarray:
    """Apply a function that treats each row alone, and handles `width` values for each."""
    first, *others = slices(len(rows), _VALUES_IN_A_PART // (width or rows.shape[1]))
    head = function(rows[first])
    if not others:
        return head
    results = np.empty((len(rows), *head.shape[1:]), head.dtype)
    results[first] = head

    def fill(part: slice) -> None:
        results[part] = function(rows[part])

    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(fill, others))
    return results
