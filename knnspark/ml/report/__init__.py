"""The report on a run of `tune`: one HTML page that needs no other file and no network.

Scores come from all the held-out rows. The pictures and baselines work on samples of bounded size.
"""

import html
from dataclasses import dataclass, field
from importlib.util import find_spec
from os import PathLike
from pathlib import Path

from knnspark.errors import KNNSparkError, ParamError, worker_errors_unwrapped
from knnspark.ml.tuning.folds import cached
from knnspark.ml.tuning.study import Study


@dataclass(frozen=True)
class Report:
    html: str = field(repr=False)

    @classmethod
    def of(cls, study: Study, path: str | PathLike[str] | None) -> "Report":
        require_extra("The report")
        from knnspark.ml.report.page import render

        with cached(study.folds.source), worker_errors_unwrapped():
            report = cls(render(study))
        if path is not None:
            report.save(path)
        return report

    def save(self, path: str | PathLike[str]) -> None:
        try:
            Path(path).parent.mkdir(parents=True, exist_ok=True)
            Path(path).write_text(self.html, encoding="utf-8")
        except OSError as error:
            raise ParamError(f"Can't write the report to {path}: {error}") from None

    def _repr_html_(self) -> str:
        """In a frame, so that its styles and the notebook's leave each other alone."""
        style = "width: 100%; height: 900px; border: 0"
        return f'<iframe sandbox style="{style}" srcdoc="{html.escape(self.html)}"></iframe>'


def require_extra(purpose: str, *modules: str) -> None:
    wanted = modules or ("jinja2", "matplotlib", "sklearn")
    if missing := [name for name in wanted if find_spec(name) is None]:
        raise KNNSparkError(
            f"{purpose} needs {', '.join(missing)}. Run: pip install 'knnspark[report]'"
        )
