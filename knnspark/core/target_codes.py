"""Target encoding: a category becomes the smoothed mean label of the rows that have it."""

import numpy as np

FOLDS = 5
ALL_FOLDS = FOLDS
# A value's mean is pulled towards the table's, as if this many average rows had it too.
SMOOTHING_ROWS = 10
MAX_CLASSES = 32


def coded_classes(sizes: np.ndarray) -> np.ndarray:
    """The classes that get a column. Of two, one says it all; of very many, the largest do."""
    if len(sizes) <= 2:
        return np.array([len(sizes) - 1])
    return np.sort(np.argsort(-sizes, kind="stable")[:MAX_CLASSES])


def smoothed_means(counts: np.ndarray, sums: np.ndarray) -> np.ndarray:
    """Codes by value, fold and column, from the rows and the sums of labels by value and fold.

    A fold's codes come from the other folds, and those at `ALL_FOLDS` from all. One more value,
    the last, stands for any that is unseen.
    """
    # One prior for all folds: with one each, a column of unique values would spell out the fold.
    prior = sums.sum(axis=(0, 1)) / counts.sum()
    excess = sums - counts[:, :, None] * prior
    codes = np.tile(prior, (len(counts) + 1, FOLDS + 1, 1))
    for fold in range(FOLDS + 1):
        others = np.arange(FOLDS) != fold
        rows = counts[:, others].sum(axis=1, keepdims=True)
        codes[:-1, fold] += excess[:, others].sum(axis=1) / (rows + SMOOTHING_ROWS)
    return codes
