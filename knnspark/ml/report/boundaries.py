"""A sketch of the model in two dimensions. Nothing here needs Spark to run."""

from dataclasses import dataclass, replace

import numpy as np
from sklearn.decomposition import PCA, TruncatedSVD
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor

from knnspark.ml.report.samples import Sample

_MOST_POINTS, _STEPS = 1_500, 140
_LARGEST_K = 300


@dataclass(frozen=True)
class Plane:
    axes: list[str]
    of_components: bool
    points: np.ndarray
    labels: np.ndarray
    xs: np.ndarray
    ys: np.ndarray
    surfaces: dict[int, np.ndarray]  # for each k, the prediction at each y and x


def plane(sample: Sample, best_k: int, weights: str, of_classes: bool) -> Plane | None:
    """None if the rows have no two directions to draw."""
    labels = sample.labels[:_MOST_POINTS]
    sample = replace(sample, table=sample.table[:_MOST_POINTS], labels=labels)
    matrix, features = sample.matrix_maker()(sample), sample.features
    if min(matrix.shape) < 2:
        return None
    if as_given := len(features.numeric) == len(features.columns) == features.width == 2:
        axes, points = features.names, sample.numbers
        labels, points = (values[np.isfinite(points).all(axis=1)] for values in (labels, points))
    else:
        reducer = (TruncatedSVD if features.sparse else PCA)(2, random_state=0)
        axes, points = ["First component", "Second component"], reducer.fit_transform(matrix)
    if not (len(points) and (points.std(axis=0) > 1e-9 * points.std()).all()):
        return None
    xs, ys = map(_steps, points.T)
    scale = points.std(axis=0) if as_given else 1
    mesh = np.stack(np.meshgrid(xs, ys), axis=-1).reshape(-1, 2) / scale
    kind = KNeighborsClassifier if of_classes else KNeighborsRegressor
    names, codes = np.unique(labels, return_inverse=True)

    def surface(k: int) -> np.ndarray:
        model = kind(min(k, len(points)), weights=weights)
        found = model.fit(points / scale, codes if of_classes else labels).predict(mesh)
        return (names[found] if of_classes else found).reshape(len(ys), len(xs))

    surfaces = {k: surface(k) for k in _three_ks(best_k, len(points))}
    return Plane(axes, not as_given, points, labels, xs, ys, surfaces)


def _three_ks(best: int, rows: int) -> list[int]:
    large = min(max(10 * best, 100), _LARGEST_K, rows // 2)
    return sorted({1, best, max(large, best)} | ({min(10, rows)} if best == 1 else set()))


def _steps(values: np.ndarray) -> np.ndarray:
    """Across nearly all the values, so that a few far ones don't squeeze the rest together."""
    low, high = np.quantile(values, [0.01, 0.99])
    margin = 0.06 * ((high - low) or np.ptp(values))
    return np.linspace(low - margin, high + margin, _STEPS)
