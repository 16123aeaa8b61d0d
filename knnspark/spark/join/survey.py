"""The join plan's pass over the stored table at fit. Only statistics and a sample come back."""

import functools
import operator
import pickle
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame

from knnspark.core.ties import told_apart
from knnspark.spark import arrow
from knnspark.spark.carried import Batches
from knnspark.spark.stored import Batch, Layout
from knnspark.spark.summary import Summary

ROWS_AT_ONCE = 500_000


@dataclass(frozen=True)
class Fingerprint:
    """Equal for tables that hold the same rows, in any order."""

    rows: int = 0
    total: int = 0

    @classmethod
    def of(cls, hashes: np.ndarray) -> "Fingerprint":
        return cls(len(hashes), int(hashes.view(np.uint64).sum()))

    def __add__(self, other: "Fingerprint") -> "Fingerprint":
        return Fingerprint(self.rows + other.rows, (self.total + other.total) % 2**64)


@dataclass(frozen=True)
class Survey:
    summary: Summary
    fingerprint: Fingerprint
    samples: list[Batch]

    def __add__(self, other: "Survey") -> "Survey":
        return Survey(
            self.summary + other.summary,
            self.fingerprint + other.fingerprint,
            self.samples + other.samples,
        )


def survey(selected: DataFrame, layout: Layout, sample_share: float) -> list[Survey]:
    """A survey of each partition that has rows."""

    def survey_table(table: pa.Table) -> Survey:
        batch = layout.read(table)
        hashes = batch.hashes()
        draws = told_apart(hashes, hashes).view(np.uint64) / 2**64
        sample = batch.take(np.flatnonzero(draws <= sample_share))
        return Survey(Summary.of(batch, layout), Fingerprint.of(hashes), [sample])

    def survey_partition(batches: Batches) -> Batches:
        surveys = map(survey_table, arrow.in_tables(batches, ROWS_AT_ONCE))
        if first := next(surveys, None):
            whole = functools.reduce(operator.add, surveys, first)
            yield pa.RecordBatch.from_pydict({"survey": [pickle.dumps(whole)]})

    surveys = arrow.collect(selected.mapInArrow(survey_partition, "survey binary"))["survey"]
    return [pickle.loads(data) for data in surveys.to_pylist()]
