"""Partial sorting inside kernels."""

import numpy as np
from numba import int64

from knnspark.core.compiled import inline


@inline
def select(entries: np.ndarray, rank: int) -> None:
    """Quickselect over distinct entries. It has no branch on the data, which would mispredict."""
    start, end = int64(0), len(entries)
    dice = np.uint64(end)
    while end - start > 1:
        dice = dice * np.uint64(6364136223846793005) + np.uint64(1)
        chosen = start + int64(((dice >> np.uint64(32)) * np.uint64(end - start)) >> np.uint64(32))
        pivot = entries[chosen]
        entries[chosen] = entries[end - 1]
        below = np.uint64(start)
        for i in range(np.uint64(start), np.uint64(end - 1)):
            entry = entries[i]
            entries[i] = entries[below]
            entries[below] = entry
            below += np.uint64(entry < pivot)
        split = int64(below)
        entries[end - 1] = entries[split]
        entries[split] = pivot
        if split == rank:
            return
        start, end = (split + 1, end) if split < rank else (start, split)
