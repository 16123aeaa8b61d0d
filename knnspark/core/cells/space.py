"""The way from points to codes: place them in a frame, turn them to their axes, and round."""

from typing import NamedTuple

import numpy as np

from knnspark.core.cells.axes import Axes
from knnspark.core.cells.codes import code_error, encode
from knnspark.core.cells.sketches import Grid
from knnspark.core.coordinates import Frame
from knnspark.core.metrics import Metric


class Space(NamedTuple):
    metric: Metric
    frame: Frame
    axes: Axes
    grid: Grid

    @classmethod
    def fit(cls, metric: Metric, sample: np.ndarray, random: np.random.Generator) -> "Space":
        frame = Frame.around(metric, sample)
        coordinates = frame.place(metric, sample)
        # Only Euclidean distances survive a turn. Other norms need codes just to find their cells.
        axes = Axes.fit(coordinates, metric.norm != 2, random)
        grid = Grid.fit(axes.turn(coordinates)[:, : axes.sketched], axes.unsketched)
        return cls(metric, frame, axes, grid)

    @property
    def error(self) -> float:
        """How far a code may be from where it belongs, as a share of its point's length."""
        return self.axes.error + code_error(self.axes.width)

    def encode(self, coordinates: np.ndarray) -> np.ndarray:
        return encode(self.axes.turn(coordinates))
