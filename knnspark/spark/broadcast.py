"""The broadcast plan: index the stored rows on the driver, and send the index to the queries."""

import operator
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property, reduce

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession

from knnspark.core.index import Index
from knnspark.core.tables import Queries, Rows
from knnspark.core.ties import drawn
from knnspark.errors import DataError
from knnspark.spark import arrow, cluster
from knnspark.spark.carried import Batches, Carrier, Inputs
from knnspark.spark.encoder import Encoder
from knnspark.spark.recall import SAMPLE_ROWS
from knnspark.spark.stored import Layout
from knnspark.spark.summary import Summary
from knnspark.spark.task import Shelf, Task, answered

_MOST_THREADS = 8
_FEWEST_THREAD_ROWS = 100_000


class BroadcastPlan:
    name = "broadcast"
    recall_trials: Sequence[int] = (1,) * 6

    def __init__(self, stored: DataFrame, layout: Layout) -> None:
        self._threads = min(os.cpu_count() or 1, _MOST_THREADS)
        self.summary, self.encoder, rows, payload = _collect(stored, layout, self._threads)
        self.sample = drawn(rows, SAMPLE_ROWS if layout.settings.recall < 1 else 0)
        self._shelf = Shelf(Index.build(rows, self.encoder.recipe, self._threads), payload)
        self._spark: SparkSession = stored.sparkSession

    def scores(self, queries: Queries, reaches: np.ndarray, k: int) -> np.ndarray:
        def search(pairs: np.ndarray) -> np.ndarray:
            return self._shelf.search(pairs, queries.at_reaches(reaches, pairs), k).scores

        by_thread = np.array_split(np.arange(len(reaches) * len(queries)), self._threads)
        with ThreadPoolExecutor(self._threads) as pool:
            return np.concatenate(list(pool.map(search, by_thread))).reshape(len(reaches), -1, k)

    @cached_property
    def _fetch_shelf(self) -> Callable[[], Shelf]:
        return cluster.share(self._spark, self._shelf)

    def run(self, queries: DataFrame, inputs: Inputs, task: Task) -> DataFrame:
        carrier = Carrier(queries, inputs, task.outputs)
        packing, fetch_shelf = carrier.packing, self._fetch_shelf

        def search(batches: Batches) -> Iterator[pa.Table]:
            for table in arrow.in_tables(batches, task.batch_rows):
                found = task.search(fetch_shelf(), *task.ask(packing.inputs_of(table)))
                yield answered(packing.carried_of(table), found, task)

        return carrier.finish(carrier.packed, search)


def _collect(
    stored: DataFrame, layout: Layout, threads: int
) -> tuple[Summary, Encoder, Rows, pa.Table]:
    table = arrow.collect(layout.select(stored))
    size = max(-(-len(table) // threads), _FEWEST_THREAD_ROWS)
    parts = [table.slice(start, size) for start in range(0, len(table), size)]
    if not parts:
        raise DataError("The stored table had rows when it was counted, but none when it was read.")
    with ThreadPoolExecutor(threads) as pool:
        batches = list(pool.map(layout.read, parts))
        summary = reduce(operator.add, pool.map(lambda batch: Summary.of(batch, layout), batches))
        encoder = Encoder.fit(summary)
        del table, parts
        rows, payloads = zip(*pool.map(encoder.rows, batches), strict=True)
    return summary, encoder, Rows.concatenate(rows), pa.concat_tables(payloads).combine_chunks()
