"""Filling in the template. It escapes whatever comes from the user's table."""

import math
from decimal import Decimal
from importlib.resources import files
from typing import Any

import jinja2

from knnspark.ml.report import figures
from knnspark.ml.report.findings import TRAINING_ROWS, Findings
from knnspark.ml.tuning.study import Study

_ALWAYS_SHOWN = ("metric", "weights", "scaling")
_NOT_SHOWN = ("k", "featuresCol", "labelCol", "predictionCol", "probabilityCol", "neighborsCol")


def render(study: Study) -> str:
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters.update(score=_score, cell=_cell, percent=_percent, rows="{:,}".format)
    template = files(__package__).joinpath("page.html").read_text(encoding="utf-8")
    return environment.from_string(template).render(
        study=study,
        found=Findings(study),
        draw=figures,
        settings=_settings(study),
        training_rows=TRAINING_ROWS,
    )


def _settings(study: Study) -> dict[str, Any]:
    best = study.best
    given = [param.name for param in best.params if best.isSet(param)]
    names = [name for name in [*_ALWAYS_SHOWN, *given] if name not in _NOT_SHOWN]
    return {name: best.getOrDefault(name) for name in names}


def _score(value: float) -> str:
    if 0 < abs(value) < 0.01:
        return f"{value:.3g}"
    return f"{value:,.3f}" if abs(value) < 100 else f"{value:,.1f}"


def _percent(share: float) -> str:
    return "" if math.isnan(share) else f"{share:.1%}"


def _cell(value: Any) -> str:
    if isinstance(value, list):
        return ", ".join(value)
    if isinstance(value, float | Decimal):
        return f"{value:,.0f}" if 1e4 <= abs(float(value)) < 1e15 else f"{value:,.4g}"
    return "null" if value is None else str(value)
