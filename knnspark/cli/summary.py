"""What a job tells its user: progress on standard error, then a summary on standard output."""

import json
import sys
from dataclasses import asdict, dataclass, field
from time import monotonic
from typing import Any

from pyspark.sql import SparkSession

from knnspark.cli.failures import blamed_on
from knnspark.cli.places import Place, locate
from knnspark.errors import DataError


@dataclass(frozen=True)
class Progress:
    started: float = field(default_factory=monotonic)

    @property
    def seconds(self) -> float:
        return round(monotonic() - self.started, 1)

    def __call__(self, step: str) -> None:
        print(f"[{self.seconds:6.1f} s] {step}", file=sys.stderr, flush=True)


@dataclass(frozen=True)
class Counts:
    rows_in: int
    rows_out: int
    unscored: int


@dataclass(frozen=True)
class Summary:
    job: str
    output: str
    stored_rows: int
    skipped_stored_rows: int
    rows_in: int
    rows_out: int
    unscored: int
    plan: str
    measured_recall: float | None
    measured_on: str | None
    validated: int
    seconds: float

    @classmethod
    def of(
        cls, job: str, output: Place, model: Any, counts: Counts, validated: int, seconds: float
    ) -> "Summary":
        return cls(
            job=job,
            output=str(output),
            stored_rows=model.storedRows,
            skipped_stored_rows=model.skippedRows,
            **asdict(counts),
            plan=model.chosenPlan,
            measured_recall=getattr(model, "measuredRecall", None),
            measured_on=getattr(model, "measuredOn", None),
            validated=validated,
            seconds=seconds,
        )

    def report(self, spark: SparkSession, path: str | None) -> None:
        print(self)
        if not path:
            return
        try:
            with blamed_on(f"--summary {path}"):
                locate(spark, path).write(json.dumps(asdict(self), indent=2) + "\n")
        except DataError as error:
            # The output is published. To fail now would have a scheduler append it again.
            print(f"knnspark: warning: {error}", file=sys.stderr)

    def __str__(self) -> str:
        skipped = self.skipped_stored_rows
        lines = {
            "stored rows": f"{self.stored_rows:,}"
            + (f" ({skipped:,} left out)" if skipped else ""),
            "rows in": f"{self.rows_in:,}",
            "rows out": f"{self.rows_out:,}",
            "unscored": f"{self.unscored:,}",
            "plan": self.plan,
            "recall": self.measured_recall and f"{self.measured_recall:.3f} ({self.measured_on})",
            "validated": self.validated and f"{self.validated:,} rows agree with the reference",
            "time": f"{self.seconds} s",
            "output": self.output,
        }
        return "\n".join(f"{name:<13}{value}" for name, value in lines.items() if value)
