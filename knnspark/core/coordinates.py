"""Float32 coordinates for points: where the cheap filters run, and how much they may be off."""

import math
from typing import NamedTuple

import numpy as np

from knnspark.core.compiled import inline, kernel
from knnspark.core.metrics import Metric

EPSILON = 2.0**-23
# Clipping only brings points nearer, and keeps sums of squares finite.
_FARTHEST = 1e15


class Placed(NamedTuple):
    """Queries in a frame. `slack` covers the rounding of a query's and its neighbours' places."""

    coordinates: np.ndarray
    weights: np.ndarray
    slack: np.ndarray


class Frame(NamedTuple):
    """Centres coordinates and brings them near 1 in size, where float32 serves best."""

    centre: np.ndarray
    zoom: float

    @classmethod
    def around(cls, metric: Metric, points: np.ndarray) -> "Frame":
        sample = np.ascontiguousarray(points[:: len(points) // 256 + 1])
        places = np.empty((len(sample), metric.width))
        _place_exactly(metric, sample, places)
        places = np.nan_to_num(places)
        centre = np.median(places, axis=0)
        spreads = np.abs(places - centre).max(axis=1)
        typical = np.median(spreads) or spreads.max() or 1.0
        return cls(centre, 1 / max(float(typical), 1e-300))

    def place(self, metric: Metric, points: np.ndarray) -> np.ndarray:
        coordinates = np.empty((len(points), metric.width), np.float32)
        _place(metric, self, points, np.empty(metric.width), coordinates)
        return coordinates

    def place_queries(self, metric: Metric, queries: np.ndarray) -> Placed:
        shape = (len(queries), metric.width)
        placed = Placed(
            np.empty(shape, np.float32), np.ones(shape, np.float32), np.empty(len(queries))
        )
        _place_queries(metric, self, queries, np.empty(metric.width), metric.norm < 2, placed)
        return placed

    def radii(
        self, metric: Metric, queries: np.ndarray, placed: Placed, scores: np.ndarray
    ) -> np.ndarray:
        """`safe_radius` for each query."""
        radii = np.empty(len(queries))
        _radii(metric, self, queries, placed.slack, np.ascontiguousarray(scores), radii)
        return radii


@inline
def safe_radius(
    metric: Metric, frame: Frame, query: np.ndarray, slack: float, score: float
) -> float:
    """No point within `score` of the query is farther in the frame, even summed in float32."""
    rounding = 1 + (len(frame.centre) + 8) * EPSILON
    return (metric.radius(score, query) * frame.zoom + slack) * rounding


@inline
def _narrow(frame: Frame, place: np.ndarray, coordinates: np.ndarray) -> None:
    for j in range(len(place)):
        value = (place[j] - frame.centre[j]) * frame.zoom
        coordinates[j] = math.copysign(_FARTHEST, value) if abs(value) > _FARTHEST else value


@kernel
def _place_exactly(metric: Metric, points: np.ndarray, places: np.ndarray) -> None:
    for i in range(len(points)):
        metric.place(points[i], places[i])


@kernel
def _place(
    metric: Metric, frame: Frame, points: np.ndarray, place: np.ndarray, coordinates: np.ndarray
) -> None:
    for i in range(len(points)):
        metric.place(points[i], place)
        _narrow(frame, place, coordinates[i])


@kernel
def _place_queries(
    metric: Metric,
    frame: Frame,
    queries: np.ndarray,
    place: np.ndarray,
    below_euclidean: bool,
    placed: Placed,
) -> None:
    for i in range(len(queries)):
        metric.place_query(queries[i], place, placed.weights[i])
        _narrow(frame, place, placed.coordinates[i])
        # Each coordinate is off by float32's rounding of it, and float64's before it was centred.
        total = squares = 0.0
        for j in range(len(place)):
            error = EPSILON * (abs(placed.coordinates[i, j]) + abs(place[j]) * frame.zoom * 1e-8)
            total += error
            squares += error * error
        placed.slack[i] = 2 * (total if below_euclidean else math.sqrt(squares)) + 1e-18


@kernel
def _radii(
    metric: Metric,
    frame: Frame,
    queries: np.ndarray,
    slack: np.ndarray,
    scores: np.ndarray,
    radii: np.ndarray,
) -> None:
    for i in range(len(queries)):
        radii[i] = safe_radius(metric, frame, queries[i], slack[i], scores[i])
