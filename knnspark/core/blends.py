"""SMOTE's arithmetic: points on the line between two others."""

import numpy as np

from knnspark.core.tables import Points, is_sparse


def between(starts: Points, ends: Points, steps: np.ndarray) -> Points:
    """Each step is from 0 to 1. Where the two ends agree, so does the result, exactly."""
    gaps = ends - starts
    return starts + (gaps.multiply(steps[:, None]) if is_sparse(gaps) else gaps * steps[:, None])


def between_on_globe(starts: np.ndarray, ends: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """Latitudes and longitudes, going the short way round."""
    ends = ends.copy()
    ends[:, 1] -= 360 * np.round((ends[:, 1] - starts[:, 1]) / 360)
    places = between(starts, ends, steps)
    places[:, 1] -= 360 * np.round(places[:, 1] / 360)
    return places
