"""The job `tune`: choose the settings for `classify` or `regress`, and say why."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from pyspark.sql import DataFrame, SparkSession

import knnspark
from knnspark.cli.cells import Use
from knnspark.cli.failures import blamed_on, plain_errors
from knnspark.cli.places import Place, locate
from knnspark.cli.reading import Source
from knnspark.cli.session import job_session
from knnspark.cli.settings import params_called_by_flag, parse
from knnspark.cli.summary import Progress
from knnspark.cli.tuning_settings import TuningSettings
from knnspark.errors import DataError, ParamError
from knnspark.ml.report import require_extra
from knnspark.ml.tune import TuningResult
from knnspark.ml.tuning.grid import Grid

_TEST_SHARE = 0.2
_USAGE = "knnspark tune classify|regress [--config FILE] [flags]"


def tune(argv: Sequence[str]) -> None:
    task, *flags = argv or [""]
    estimator = {"classify": knnspark.KNNClassifier, "regress": knnspark.KNNRegressor}.get(task)
    if task in ("-h", "--help"):
        print(f"usage: {_USAGE}\n\nknnspark tune classify --help lists the flags.")
        return
    if estimator is None:
        raise ParamError(f"tune needs classify or regress first, as in: {_USAGE}")
    progress = Progress()
    settings = parse(f"tune {task}", TuningSettings, estimator, flags)
    with params_called_by_flag(estimator), plain_errors():
        job = Tuning(task, settings, estimator(**settings.params), progress)
        progress("Starting Spark")
        with job_session("tune", settings.spark_conf) as spark:
            job.run(spark)


@dataclass(frozen=True)
class Tuning:
    task: str
    settings: TuningSettings
    estimator: Any
    progress: Progress

    def run(self, spark: SparkSession) -> None:
        sources = self._sources(spark)
        outputs = self._outputs(spark, list(sources.values()))
        self.progress("Reading")
        result = self._tune({name: self._read(spark, source) for name, source in sources.items()})
        texts = {}
        if "report" in outputs:
            self.progress("Drawing the report")
            texts["report"] = result.report().html
        if "write_config" in outputs:
            heading = f"# Chosen by knnspark tune, for: knnspark {self.task} --config THIS_FILE\n"
            texts["write_config"] = heading + self.settings.config_for(result.best)
        summary = self._summary(result)
        texts["summary"] = json.dumps(summary, indent=2) + "\n"
        print(_in_lines(summary))
        for name, place in outputs.items():
            with blamed_on(f"{_flag(name)} {place}"):
                place.write(texts[name])

    def __post_init__(self) -> None:
        Grid.of(self.estimator, self.settings.ks, self._grid).scoring(self.settings.scoring)
        if self.settings.report:
            require_extra("--report")
        if self.settings.write_config:
            require_extra("--write-config", "tomli_w")

    @cached_property
    def _grid(self) -> dict[str, list[Any]]:
        return self.settings.grid_of(type(self.estimator))

    def _given(self, *names: str) -> dict[str, str]:
        return {name: path for name in names if (path := getattr(self.settings, name))}

    def _sources(self, spark: SparkSession) -> dict[str, Source]:
        format, text = self.settings.stored_format, self.settings.text_options
        return {
            name: Source.find(spark, _flag(name), path, format, text)
            for name, path in self._given("stored", "validation", "test").items()
        }

    def _outputs(self, spark: SparkSession, sources: list[Source]) -> dict[str, Place]:
        taken = [(source.flag, place) for source in sources for place in source.places]
        taken += [("--config", locate(spark, path)) for path in self._given("config").values()]
        outputs = {}
        for name, path in self._given("write_config", "report", "summary").items():
            outputs[name] = place = locate(spark, path)
            for flag in (flag for flag, other in taken if other.holds(place)):
                raise ParamError(
                    f"{_flag(name)} {place} would write over {flag}. Give another path."
                )
            if place.exists() and place.is_folder():
                raise ParamError(f"{_flag(name)} {place} is a folder. Give a file's path.")
            taken.append((_flag(name), place))
        return outputs

    def _read(self, spark: SparkSession, source: Source) -> DataFrame:
        categories = {name.lower() for name in self.estimator._names("categoricalCols")}
        uses = {
            name: Use.CATEGORY if name.lower() in categories else Use.FEATURE
            for name in self.estimator._names("featuresCol")
        }
        uses[self.estimator.getLabelCol()] = Use.CLASS if self.task == "classify" else Use.NUMBER
        where = self.settings.stored_where if source.flag == "--stored" else None
        if not (rows := source.read(spark, uses, where).rows).columns:
            raise DataError(f"{source.flag} {source.base} is empty.")
        return rows

    def _tune(self, tables: dict[str, DataFrame]) -> TuningResult:
        settings, estimator = self.settings, self.estimator
        stored, test = tables["stored"], tables.get("test")
        by = list(settings.by) or estimator.getIdCol()
        share = _TEST_SHARE if settings.test_share is None else settings.test_share
        if test is None and share:
            label, seed = estimator.getLabelCol(), estimator.getSeed()
            stored, test = knnspark.split(stored, [1 - share, share], label, by, seed)
        self.progress("Scoring the settings")
        return knnspark.tune(
            estimator, stored, settings.ks, self._grid, settings.folds, tables.get("validation"),
            by, test, settings.scoring,
        )  # fmt: skip

    def _summary(self, result: TuningResult) -> dict[str, Any]:
        return {
            "job": f"tune {self.task}",
            "settings": len(result.scores),
            "chosen": result.bestParams,
            "scoring": result.scoring,
            "validation_score": result.bestScore,
            "test_score": result.testScore,
            "unscored": result.unscoredRows,
            "seconds": self.progress.seconds,
            "report": self.settings.report,
            "config": self.settings.write_config,
        }


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def _in_lines(summary: dict[str, Any]) -> str:
    def shown(value: Any) -> str:
        if isinstance(value, dict):
            return ", ".join(f"{name} = {one}" for name, one in value.items())
        return f"{value:.4g}" if isinstance(value, float) else str(value)

    lines = {name: value for name, value in summary.items() if name != "job" and value is not None}
    return "\n".join(f"{name.replace('_', ' '):<18}{shown(value)}" for name, value in lines.items())
