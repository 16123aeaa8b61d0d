"""The report's pictures, each as the address of an SVG image. Nothing here needs Spark to run."""

import base64
import io
import warnings
from collections.abc import Callable, Sequence
from functools import wraps
from typing import ParamSpec

import numpy as np
from matplotlib import style
from matplotlib.colors import ListedColormap, Normalize
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from knnspark.ml.report.boundaries import Plane
from knnspark.ml.report.confusion import places
from knnspark.ml.report.neighbourhoods import Spread

BLUE, ORANGE, GREY = "#2166ac", "#e08214", "#b5b5b5"
CLASS_COLOURS = (
    *(BLUE, ORANGE, "#1b9e77", "#c51b7d", "#7b52ab"),
    *("#8c510a", "#17becf", "#d62728", "#a6a61c", "#222222"),
)
_STYLE = {
    "text.parse_math": False,  # a column's name is text, even with dollar signs in it
    "svg.fonttype": "none",  # the browser has fonts for every script
    "svg.hashsalt": "knnspark",
    "font.size": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#888888",
    "legend.frameon": False,
    "figure.constrained_layout.use": True,
}
_WIDTH = 9

Arguments = ParamSpec("Arguments")


def picture(draw: Callable[Arguments, Figure]) -> Callable[Arguments, str]:
    @wraps(draw)
    def as_address(*args: Arguments.args, **kwargs: Arguments.kwargs) -> str:
        svg = io.BytesIO()
        with style.context(["default", _STYLE]), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing")
            draw(*args, **kwargs).savefig(svg, format="svg", dpi=150, metadata={"Date": None})
        return "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()

    return as_address


@picture
def score_against_k(
    ks: Sequence[int], by_fold: np.ndarray, training: Sequence[float], best_k: int, title: str
) -> Figure:
    figure = Figure((_WIDTH, 3.2))
    axes, validation = figure.subplots(), by_fold.mean(axis=1)
    axes.plot(ks, training, ".-", color=ORANGE, label="training rows")
    axes.plot(ks, validation, ".-", color=BLUE, label="validation rows")
    if by_fold.shape[1] > 1:
        low, high = by_fold.min(axis=1), by_fold.max(axis=1)
        axes.fill_between(ks, low, high, color=BLUE, alpha=0.15, lw=0, label="range of the folds")
    best = validation[list(ks).index(best_k)]
    axes.plot(best_k, best, "o", ms=11, mfc="none", mec="black", label=f"chosen: k = {best_k}")
    axes.set(xlabel="k", ylabel=title)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, steps=[1, 2, 5, 10]))
    axes.grid(axis="y", alpha=0.25)
    figure.legend(loc="outside upper center", ncols=4)
    return figure


@picture
def residuals(labels: np.ndarray, predictions: np.ndarray, label: str) -> Figure:
    figure = Figure((_WIDTH, 3.2))
    scatter, histogram = figure.subplots(1, 2, width_ratios=[3, 1], sharey=True)
    errors, faint = labels - predictions, float(np.clip(2000 / len(labels), 0.12, 0.7))
    scatter.scatter(predictions, errors, 8, BLUE, alpha=faint, lw=0, rasterized=True)
    scatter.axhline(0, color="black", lw=0.8)
    scatter.set(xlabel=f"predicted {_plain(label)}", ylabel="actual minus predicted")
    histogram.hist(errors, 61, orientation="horizontal", color=BLUE)
    histogram.set(xlabel="rows")
    return figure


@picture
def boundaries(plane: Plane, best_k: int, classes: list[str] | None, label: str) -> Figure:
    figure = Figure((_WIDTH, 3.3))
    panels = figure.subplots(1, len(plane.surfaces), sharex=True, sharey=True, squeeze=False)[0]
    colours = _colours(plane.labels, classes)

    def shade(labels: np.ndarray) -> np.ndarray:
        return labels if classes is None else places(labels, classes)

    extent = (plane.xs[0], plane.xs[-1], plane.ys[0], plane.ys[-1])
    for axes, (k, surface) in zip(panels, plane.surfaces.items(), strict=True):
        axes.imshow(
            shade(surface), extent=extent, origin="lower", aspect="auto",
            alpha=0.3 if classes else 0.55, interpolation="nearest", **colours,
        )  # fmt: skip
        dots = axes.scatter(*plane.points.T, 6, shade(plane.labels), lw=0, **colours)
        dots.set_rasterized(True)
        axes.set(xlim=extent[:2], ylim=extent[2:], xlabel=_plain(plane.axes[0]))
        axes.set_title(f"k = {k}" + (" (chosen)" if k == best_k else ""), size=11)
    panels[0].set_ylabel(_plain(plane.axes[1]))
    if classes is None:
        figure.colorbar(dots, ax=panels, label=_plain(label), pad=0.02)
    return figure


@picture
def distances(spread: Spread) -> Figure:
    figure = Figure((_WIDTH, 2.3))
    axes, edges = figure.subplots(), np.linspace(0, spread.farthest.max(), 81).tolist()
    axes.hist(spread.nearest, edges, color=BLUE, alpha=0.8, label="to the nearest row")
    axes.hist(spread.farthest, edges, color=ORANGE, alpha=0.8, label="to the farthest row")
    axes.set(xlabel="distance", ylabel="rows")
    figure.legend(loc="outside upper center", ncols=2)
    return figure


def _colours(labels: np.ndarray, classes: list[str] | None) -> dict:
    if classes is None:
        return {"cmap": "viridis", "norm": Normalize(*np.quantile(labels, [0.02, 0.98]))}
    palette = ListedColormap([*CLASS_COLOURS[: len(classes)], GREY])
    return {"cmap": palette, "norm": Normalize(-0.5, len(classes) + 0.5)}


def _plain(name: str) -> str:
    """Short enough for an axis, and without the control characters that SVG can't hold."""
    return "".join(letter if letter.isprintable() else " " for letter in name)[:40]
