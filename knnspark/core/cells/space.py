"""The way from points to codes: place them in a frame, turn them to their axes, and round."""

from typing import NamedTuple

import numpy as np

from knnspark.core.cells.axes import Axes
from knnspark.core.cells.codes import code_error, encode, stage_ends
from knnspark.core.coordinates import Frame
from knnspark.core.metrics import Metric

# Cells are cut along this many leading axes. More would cost more time than they save.
CELL_AXES = 64


class Space(NamedTuple):
    metric: Metric
    frame: Frame
    axes: Axes
    ends: np.ndarray

    @classmethod
    def fit(cls, metric: Metric, sample: np.ndarray, random: np.random.Generator) -> "Space":
        frame = Frame.around(metric, sample)
        # Only Euclidean distances survive a turn. Other norms need codes just to find their cells.
        axes = Axes.fit(
            frame.place(metric, sample), None if metric.norm == 2 else CELL_AXES, random
        )
        return cls(metric, frame, axes, stage_ends(axes.held))

    @property
    def error(self) -> float:
        """How far a code may be from where it belongs, as a share of its point's length."""
        return self.axes.error + code_error(self.axes.width)

    def encode(self, coordinates: np.ndarray) -> np.ndarray:
        return encode(self.axes.turn(coordinates), self.ends)
