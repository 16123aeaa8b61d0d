"""What the workers do in each stage of the join plan. Nothing here needs Spark to run."""

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from knnspark.core.index import Index
from knnspark.core.nearest import NO_ROW, Nearest
from knnspark.core.router import Router
from knnspark.core.tables import Queries, Rows
from knnspark.core.ties import order_by, point_hashes, run_starts
from knnspark.errors import DataError, KNNSparkError
from knnspark.spark import arrow
from knnspark.spark.carried import Batches, Packing
from knnspark.spark.encoder import Encoder
from knnspark.spark.join.post import Parcel
from knnspark.spark.join.survey import ROWS_AT_ONCE, Fingerprint
from knnspark.spark.stored import Layout
from knnspark.spark.task import Found, Shelf, Task, answered, numbered


class Kind(IntEnum):
    """The kinds of parcel, in the order in which a shard needs them."""

    FINGERPRINT = 0
    ROWS = 1
    QUERIES = 2
    SHELF = 3
    PROBES = 4
    PENDING = 5
    REPLY = 6


class Ticket(NamedTuple):
    """Names a batch of queries. The digest shows whether a retried task made the same batch."""

    home: int
    batch: int
    digest: int


@dataclass(frozen=True)
class Stages:
    layout: Layout
    encoder: Encoder
    router: Router
    fingerprint: Fingerprint
    packing: Packing
    task: Task

    def send_stored(self, batches: Batches) -> Iterator[Parcel]:
        seen = Fingerprint()
        for table in arrow.in_tables(batches, ROWS_AT_ONCE):
            batch = self.layout.read(table)
            seen += Fingerprint.of(batch.hashes())
            rows, payload = self.encoder.rows(batch)
            payload = payload.select(self.task.payload)
            for shard, members in _by_shard(self.router.shards_of(rows)):
                yield Parcel.of(shard, 0, Kind.ROWS, (rows.take(members), payload.take(members)))
        if seen.rows:
            for shard in range(self.router.shards):
                yield Parcel.of(shard, 0, Kind.FINGERPRINT, seen)

    def send_queries(self, batches: Batches) -> Iterator[Parcel]:
        for table in arrow.in_tables(batches, self.task.batch_rows):
            homes = self.router.homes_of(self.task.locate(self.packing.inputs_of(table)))
            table = table.combine_chunks()
            for shard, members in _by_shard(homes):
                yield Parcel.of(shard, 0, Kind.QUERIES, table.take(members))

    def search_home(self, shard: int, parcels: Iterator[Parcel]) -> Iterator[Parcel]:
        """Index the shard, search it for its own queries, and probe the shards that they reach."""
        inbox = _Inbox(parcels)
        if sum(inbox.open(Kind.FINGERPRINT), Fingerprint()) != self.fingerprint:
            raise DataError(
                "The stored table has changed since the model was fitted, and the join plan must "
                "read it again. Fit again, on a table that stays the same."
            )
        shelf = self._shelve(list(inbox.open(Kind.ROWS)))
        if self.router.shards > 1:
            yield Parcel.of(shard, 0, Kind.SHELF, shelf)
        batches = (batch for table in inbox.open(Kind.QUERIES) for batch in table.to_batches())
        for number, table in enumerate(arrow.in_tables(batches, self.task.batch_rows)):
            slots, queries = self.task.ask(self.packing.inputs_of(table))
            found = self.task.search(shelf, slots, queries).compact()
            queries = replace(queries, bounds=found.nearest.scores[:, -1])
            ticket = Ticket(shard, number, _digest(queries))
            probes, contested = 0, np.zeros(len(queries), bool)
            for other, members in self.router.crossings(queries):
                if other != shard:
                    yield Parcel.of(other, 0, Kind.PROBES, (ticket, members, queries.take(members)))
                    probes, contested[members] = probes + 1, True
            pending = (ticket, probes, self.packing.carried_of(table), _Folded.of(found, contested))
            yield Parcel.of(shard, number, Kind.PENDING, pending)

    def search_away(self, shard: int, parcels: Iterator[Parcel]) -> Iterator[Parcel]:
        """Answer other shards' probes. This shard's own queries pass through unopened."""
        inbox = _Inbox(parcels)
        for shelf in inbox.open(Kind.SHELF):
            for probes in arrow.in_groups(inbox.open(Kind.PROBES), self._share_of_batch):
                tickets, members, queries = zip(*probes, strict=True)
                slots = np.concatenate(members)
                found = self.task.search(shelf, slots, Queries.concatenate(queries))
                hits = np.flatnonzero(found.present[:, 0])
                edges = np.searchsorted(hits, np.cumsum([len(some) for some in members])[:-1])
                for ticket, some in zip(tickets, np.split(hits, edges), strict=True):
                    reply = (ticket, found.take(some).compact())
                    yield Parcel.of(ticket.home, ticket.batch, Kind.REPLY, reply)
        yield from inbox.rest()

    def merge(self, parcels: Iterator[Parcel]) -> Iterator[pa.Table]:
        for _, some in itertools.groupby(parcels, lambda parcel: (parcel.shard, parcel.batch)):
            inbox = _Inbox(some)
            for ticket, probes, carried, folded in inbox.open(Kind.PENDING):
                found = folded.unfold()
                for replied_to, reply in inbox.open(Kind.REPLY):
                    _check_same_attempt(replied_to == ticket)
                    found, probes = _merged(found, reply), probes - 1
                _check_same_attempt(probes == 0)
                yield answered(carried, found, self.task)

    def _shelve(self, parts: list[tuple[Rows, pa.Table]]) -> Shelf:
        rows = Rows.concatenate([rows for rows, _ in parts])
        payload = pa.concat_tables([payload for _, payload in parts]).combine_chunks()
        parts.clear()
        return Shelf(Index.build(rows, self.encoder.recipe), payload)

    def _share_of_batch(self, probe: tuple[Ticket, np.ndarray, Queries]) -> float:
        queries = probe[2]
        return max(
            len(queries) / self.task.batch_rows, queries.points.data.nbytes / arrow.TABLE_BYTES
        )


class _Folded(NamedTuple):
    """A compact `Found` in half the bytes. Keys matter only where a reply may come."""

    slots: np.ndarray
    scores: np.ndarray
    present: np.ndarray
    contested: np.ndarray
    keys: np.ndarray
    payload: pa.Table

    @classmethod
    def of(cls, found: Found, contested: np.ndarray) -> "_Folded":
        scores, keys, _ = found.nearest
        return cls(found.slots, scores, found.present, contested, keys[contested], found.payload)

    def unfold(self) -> Found:
        keys = np.zeros(self.scores.shape, np.int64)
        keys[self.contested] = self.keys
        return Found(self.slots, Nearest(self.scores, keys, numbered(self.present)), self.payload)


class _Inbox:
    """Parcels that are sorted by kind, to be taken one kind after another."""

    def __init__(self, parcels: Iterator[Parcel]) -> None:
        self._parcels = parcels
        self._next = next(parcels, None)

    def open(self, kind: Kind) -> Iterator[Any]:
        while self._next and self._next.kind == kind:
            content = self._next.open()
            self._next = next(self._parcels, None)
            yield content

    def rest(self) -> Iterable[Parcel]:
        return itertools.chain([self._next] if self._next else [], self._parcels)


def _by_shard(shards: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    order = order_by(shards)
    for start, end in itertools.pairwise(run_starts(shards[order])):
        yield int(shards[order[start]]), order[start:end]


def _digest(queries: Queries) -> int:
    positions = np.arange(len(queries))
    return int(point_hashes(queries.points, queries.groups ^ queries.excluded ^ positions).sum())


def _merged(found: Found, reply: Found) -> Found:
    rows = np.where(reply.present, reply.nearest.rows + len(found.payload), NO_ROW)
    found.nearest.absorb(reply.slots, reply.nearest._replace(rows=rows.astype(np.int32)))
    found = replace(found, payload=pa.concat_tables([found.payload, reply.payload]))
    return found.compact() if len(found.payload) > 3 * found.nearest.rows.size else found


def _check_same_attempt(holds: bool) -> None:
    if not holds:
        raise KNNSparkError(
            "Spark reread the queries after a failure, and they came in another order, so answers "
            "can't be paired with them. Run the job again."
        )
