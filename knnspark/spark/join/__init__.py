"""The join plan, for stored tables of any size. Neither table ever reaches the driver.

    stored rows --+
                  +--> search the home shard --> search the shards that the --> merge, and
    queries ------+    and probe the others      k-th distance reaches          answer

Each arrow is a shuffle. The pipeline never forks, so each table is read once and each shard is
indexed once: an index, and queries that await replies, ride along to the next stage. Every stage
streams its queries, so a task holds one shard and one batch, however the queries are spread.
"""

import functools
import math
import operator
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import types as T

from knnspark.core.router import Router
from knnspark.core.tables import Queries, Rows
from knnspark.core.ties import drawn
from knnspark.spark import arrow, cluster, vectors
from knnspark.spark.carried import Carrier, Inputs
from knnspark.spark.encoder import Encoder
from knnspark.spark.join.post import Post, received
from knnspark.spark.join.stages import Stages
from knnspark.spark.join.survey import survey
from knnspark.spark.sizing import Size
from knnspark.spark.stored import Layout
from knnspark.spark.task import Found, Shelf, Task, batch_rows

SHARD_BYTES = 128 << 20
# Below this a shard is not worth a task, even if a core is free.
FEWEST_SHARD_ROWS = 20_000
_SAMPLE_ROWS_FOR_EACH_SHARD = 400
_FEWEST_SAMPLE_ROWS = 4_000
_SAMPLE_BYTES = 256 << 20


class JoinPlan:
    name = "join"
    recall_trials: Sequence[int] = (20,)  # each call is a whole Spark job

    def __init__(self, stored: DataFrame, layout: Layout, size: Size) -> None:
        self._selected = layout.select(stored)
        needed = math.ceil(size.bytes / SHARD_BYTES)
        sample_rows = max(_FEWEST_SAMPLE_ROWS, needed * _SAMPLE_ROWS_FOR_EACH_SHARD)
        share = min(sample_rows / size.rows, _SAMPLE_BYTES / size.bytes)
        parts = survey(self._selected, layout, share)
        whole = functools.reduce(operator.add, parts)
        self.summary, self._fingerprint = whole.summary, whole.fingerprint
        self.encoder = Encoder.fit(self.summary)
        sample = Rows.concatenate([self.encoder.rows(batch)[0] for batch in whole.samples])
        self.sample = drawn(sample, len(sample))
        shards = _shard_count(needed, size.rows, cluster.cores(stored.sparkSession) or len(parts))
        self._router = Router.fit(self.sample, self.encoder.recipe.metric, shards)

    def run(self, queries: DataFrame, inputs: Inputs, task: Task) -> DataFrame:
        carrier = Carrier(queries, inputs, task.outputs)
        layout, post = self.summary.layout, Post(self._router.shards)
        stages = Stages(
            layout, self.encoder, self._router, self._fingerprint, carrier.packing, task
        )

        mail = post.send(self._selected, stages.send_stored)
        mail = mail.union(post.send(carrier.packed, stages.send_queries))
        mail = post.relay(mail, stages.search_home)
        if self._router.shards > 1:
            mail = post.relay(mail, stages.search_away)
        return carrier.finish(post.deliver(mail), lambda batches: stages.merge(received(batches)))

    def scores(self, queries: Queries, reaches: np.ndarray, k: int) -> np.ndarray:
        pairs = self._selected.sparkSession.range(len(reaches) * len(queries), numPartitions=1)
        scored = self.run(pairs, Inputs(["id"], {}), _ScoresTask(queries, reaches, k))
        scores = arrow.collect(scored).sort_by("id")["scores"].combine_chunks()
        return scores.flatten().to_numpy().reshape(len(reaches), -1, k)


@dataclass(frozen=True)
class _ScoresTask:
    queries: Queries
    reaches: np.ndarray
    k: int
    payload = ()
    outputs = (T.StructField("scores", T.ArrayType(T.DoubleType())),)

    @property
    def batch_rows(self) -> int:
        return batch_rows(self.k, self.queries.points[:1].size)

    def locate(self, inputs: pa.Table) -> Queries:
        return self.queries.at_reaches(self.reaches, inputs.column(0).to_numpy())

    def ask(self, inputs: pa.Table) -> tuple[np.ndarray, Queries]:
        return np.arange(len(inputs)), self.locate(inputs)

    def search(self, shelf: Shelf, slots: np.ndarray, queries: Queries) -> Found:
        return shelf.search(slots, queries, self.k)

    def answer(self, rows: int, found: Found) -> list[pa.Array]:
        return [vectors.as_lists(pa.array(found.scores.ravel()), np.full(rows, self.k))]


def _shard_count(needed: int, rows: int, cores: int) -> int:
    """Enough for each to fit in a worker, and then enough to fill the last wave of tasks."""
    return max(needed, min(math.ceil(needed / cores) * cores, rows // FEWEST_SHARD_ROWS))
