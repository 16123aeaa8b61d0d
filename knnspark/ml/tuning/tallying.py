"""Reducing a table to tallies where it lies."""

import functools
import pickle
from collections.abc import Callable
from operator import add

import pyarrow as pa
from pyspark.sql import DataFrame

from knnspark.errors import DataError, worker_errors_unwrapped
from knnspark.ml.tuning.scoring import Tally
from knnspark.spark import arrow
from knnspark.spark.carried import Batches


def tallied(
    table: DataFrame, tallies_of: Callable[[pa.Table], list[Tally]], batch_rows: int
) -> list[Tally]:
    """The sums of `tallies_of` over all the batches of the table."""

    def tally_partition(batches: Batches) -> Batches:
        parts = map(tallies_of, arrow.in_tables(batches, batch_rows))
        if first := next(parts, None):
            whole = functools.reduce(_added, parts, first)
            yield pa.RecordBatch.from_pydict({"tallies": [pickle.dumps(whole)]})

    with worker_errors_unwrapped():
        parts = arrow.collect(table.mapInArrow(tally_partition, "tallies binary"))["tallies"]
    if not len(parts):
        raise DataError("There are no rows to score. Check the held-out table and its filter.")
    return functools.reduce(_added, map(pickle.loads, parts.to_pylist()))


def _added(some: list[Tally], others: list[Tally]) -> list[Tally]:
    return list(map(add, some, others))
