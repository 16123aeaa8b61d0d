"""The broadcast plan: index the stored rows on the driver, and send the index to the queries."""

import os
from collections.abc import Callable, Iterator
from functools import cached_property

import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession

from knnspark.core.index import Index
from knnspark.core.ties import drawn
from knnspark.spark import arrow, cluster
from knnspark.spark.carried import Batches, Carrier, Inputs
from knnspark.spark.encoder import Encoder
from knnspark.spark.stored import Layout
from knnspark.spark.summary import Summary
from knnspark.spark.task import Shelf, Task, answered

_MOST_THREADS = 8
_SAMPLE_ROWS = 2_000


class BroadcastPlan:
    name = "broadcast"

    def __init__(self, stored: DataFrame, layout: Layout) -> None:
        batch = layout.read(arrow.collect(layout.select(stored)))
        self.summary = Summary.of(batch, layout)
        self.encoder = Encoder.fit(self.summary)
        rows, payload = self.encoder.rows(batch)
        self.sample = drawn(rows, _SAMPLE_ROWS)
        threads = min(os.cpu_count() or 1, _MOST_THREADS)
        self._shelf = Shelf(Index.build(rows, self.encoder.recipe, threads), payload)
        self._spark: SparkSession = stored.sparkSession

    @cached_property
    def _fetch_shelf(self) -> Callable[[], Shelf]:
        return cluster.share(self._spark, self._shelf)

    def run(self, queries: DataFrame, inputs: Inputs, task: Task) -> DataFrame:
        carrier = Carrier(queries, inputs, task.outputs)
        packing, fetch_shelf = carrier.packing, self._fetch_shelf

        def search(batches: Batches) -> Iterator[pa.Table]:
            for table in arrow.in_tables(batches, task.batch_rows):
                _, slots, asked = task.ask(packing.inputs_of(table))
                found = fetch_shelf().search(slots, asked, task.k)
                yield answered(packing.carried_of(table), found, task)

        return carrier.finish(carrier.packed, search)
