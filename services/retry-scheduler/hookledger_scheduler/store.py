"""The deliveries that are waiting, in MongoDB: one row each, until its work is closed for good.

A row's ticket is the position of the event that handed it over. Every write names the position it
stands for, so folding twice, or late, never undoes a later event.
"""

from collections.abc import AsyncIterator
from dataclasses import dataclass, field

import msgspec
from msgspec.structs import replace
from pymongo import DeleteOne, ReplaceOne

from hookledger_common.events import (
    Closing,
    Handover,
    JobReleased,
    JobReported,
    RetryRequested,
    Trigger,
    Work,
)
from hookledger_common.ids import first_id_at
from hookledger_common.kafka.records import encode
from hookledger_common.mongo import Document, Mongo, insert_new, write_unless_duplicate

_BY_DUE = [("partition", 1), ("endpoint", 1), ("due", 1), ("_id", 1)]
_BY_ID = [("_id", 1)]
_WORK = msgspec.msgpack.Decoder(Work)


@dataclass
class Changes:
    """What a run of events comes to: the last word on each delivery."""

    handed: dict[str, tuple[int, Handover]] = field(default_factory=dict)
    known: set[str] = field(default_factory=set)
    """The deliveries that may have a row already."""
    amending: list[tuple[int, RetryRequested | JobReleased]] = field(default_factory=list)
    """The events that change a row only if it is still the one that they mean."""
    position: int = 0

    def fold(
        self, event: Closing | RetryRequested | JobReported | JobReleased, position: int
    ) -> None:
        self.position = position
        if isinstance(event, JobReleased):
            self.amending.append((position, event))
            return
        if isinstance(event, RetryRequested):
            if event.found == "waiting":
                self.amending.append((position, event))
            else:
                self.handed[event.delivery] = (position, Handover(event.at_ms, event.work))
            return
        was_waiting = event.number > 1 if isinstance(event, JobReported) else event.ticket
        if was_waiting:
            self.known.add(event.delivery)
        if event.handover:
            self.handed[event.delivery] = (position, event.handover)
        elif was_waiting:
            self.handed.pop(event.delivery, None)


class Store:
    def __init__(self, mongo: Mongo, partition: int) -> None:
        self._rows = mongo.collections["waiting"]
        self._partition = partition

    async def prepare(self) -> None:
        await self._rows.create_index(_BY_DUE)

    async def apply(self, changes: Changes) -> None:
        new: list[Document] = []
        known: list[Document] = []
        for delivery, (ticket, handover) in changes.handed.items():
            row = {
                "_id": delivery,
                "partition": self._partition,
                "endpoint": handover.work.endpoint,
                "due": handover.due_ms,
                "ticket": ticket,
                "work": encode(handover.work),
            }
            (known if delivery in changes.known else new).append(row)
        # Work that ran twice is handed over twice. The later stands, however the fold is batched.
        known += [new[index] for index in await insert_new(self._rows, new)]
        await write_unless_duplicate(self._rows, [_unless_newer(row) for row in known])
        if ended := list(changes.known.difference(changes.handed)):
            await self._rows.delete_many(
                {"_id": {"$in": ended}, "ticket": {"$lt": changes.position}}
            )
        await self._amend(changes.amending)

    async def accepted_before(
        self, at_ms: int, after: str, limit: int
    ) -> list[tuple[str, int, Work]]:
        """The rows of messages that old, in the order of their ids, from past `after`."""
        query = {
            "_id": {"$gt": after, "$lt": first_id_at("dlv", at_ms)},
            "partition": self._partition,
        }
        found = self._rows.find(query, sort=_BY_ID, hint=_BY_ID, batch_size=limit, limit=limit)
        return [_released(row) for row in await found.to_list(None)]

    async def count_accepted_before(self, at_ms: int) -> AsyncIterator[tuple[str, int]]:
        """For each endpoint that has rows of messages that old, how many."""
        old = {"_id": {"$lt": first_id_at("dlv", at_ms)}, "partition": self._partition}
        counting: list[Document] = [{"$match": old}, {"$sortByCount": "$endpoint"}]
        async for row in self._rows.aggregate(counting, hint="_id_"):
            yield row["_id"], row["count"]

    async def endpoints(self) -> AsyncIterator[tuple[str, int]]:
        """Each endpoint that has rows, and when its first is due."""
        first_of_each: list[Document] = [
            {"$match": {"partition": self._partition}},
            {"$sort": {"partition": 1, "endpoint": 1, "due": 1}},
            {"$group": {"_id": "$endpoint", "due": {"$first": "$due"}}},
        ]
        async for row in self._rows.aggregate(first_of_each):
            yield row["_id"], row["due"]

    async def tickets(self, deliveries: list[str]) -> set[int]:
        rows = self._rows.find({"_id": {"$in": deliveries}}, {"ticket": 1})
        return {row["ticket"] async for row in rows}

    async def due(
        self, endpoint: str, until_ms: int, *, limit: int, besides: list[str]
    ) -> list[tuple[str, int, Work]]:
        query = self._of(endpoint, {"$lte": until_ms}) | {"_id": {"$nin": besides}}
        found = self._rows.find(query, {"ticket": 1, "work": 1}, batch_size=limit, limit=limit)
        rows = await found.sort(_BY_DUE).hint(_BY_DUE).to_list(None)
        return [_released(row) for row in rows]

    async def next_due_ms(self, endpoint: str, after_ms: int) -> int | None:
        query = self._of(endpoint, {"$gt": after_ms})
        row = await self._rows.find_one(query, {"due": 1}, sort=_BY_DUE)
        return row["due"] if row else None

    async def _amend(self, events: list[tuple[int, RetryRequested | JobReleased]]) -> None:
        if not events:
            return
        wanted = {"_id": {"$in": [event.delivery for _, event in events]}}
        rows = {row["_id"]: row async for row in self._rows.find(wanted)}
        as_read = {id_: {"_id": id_, "ticket": row["ticket"]} for id_, row in rows.items()}
        for position, event in events:
            if not (row := rows.get(event.delivery)):
                continue
            if isinstance(event, RetryRequested):
                _hurry(row, event)
            elif row["ticket"] == event.ticket and event.again_ms is None:
                del rows[event.delivery]
            elif row["ticket"] == event.ticket:
                row |= {"due": event.again_ms, "ticket": position}
        if writes := [
            ReplaceOne(q, rows[i]) if i in rows else DeleteOne(q) for i, q in as_read.items()
        ]:
            await self._rows.bulk_write(writes, ordered=False)

    def _of(self, endpoint: str, due: Document) -> Document:
        return {"partition": self._partition, "endpoint": endpoint, "due": due}


def _hurry(row: Document, request: RetryRequested) -> None:
    """A row keeps its ticket. One whose attempt has been made meanwhile is left as it is.

    The request can count more attempts than the work, if that was once done twice over.
    """
    if (work := _WORK.decode(row["work"])).attempts <= request.work.attempts:
        # The attempt is an extra one, so the policy's last wait comes again after it.
        failures = max(0, work.failures - (work.trigger is not Trigger.MANUAL))
        routed_at = max(work.routed_at, request.work.routed_at)
        work = replace(work, trigger=Trigger.MANUAL, failures=failures, routed_at=routed_at)
        row |= {"due": min(row["due"], request.at_ms), "work": encode(work)}


def _released(row: Document) -> tuple[str, int, Work]:
    return row["_id"], row["ticket"], _WORK.decode(row["work"])


def _unless_newer(row: Document) -> ReplaceOne[Document]:
    return ReplaceOne({"_id": row["_id"], "ticket": {"$lt": row["ticket"]}}, row, upsert=True)
