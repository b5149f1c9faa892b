"""Removes from MongoDB what reads already leave out: erased history, and what is past retention."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import suppress

from pymongo.errors import PyMongoError

from hookledger_common.clock import now_ms
from hookledger_common.history.changes import noting
from hookledger_common.history.finder import Finder, Wanted
from hookledger_common.history.forgetting import Forgetting, accepted_at
from hookledger_common.history.history import of_message
from hookledger_common.history.paging import Paging
from hookledger_common.history.rows import PENDING
from hookledger_common.history.search import Period
from hookledger_common.history.tables import ATTEMPTS, DELIVERIES, MESSAGES, REFUSALS, Table
from hookledger_common.ids import message_of, time_of
from hookledger_common.mongo import Document
from hookledger_common.runtime import Runtime
from hookledger_query import store

_SETTLE_MS = 60_000
"""A projection may still be writing rows that it read before it heard of the erasure."""
_RETENTION_EVERY_MS = 300_000
_ROWS_AT_ONCE = 1000


class Sweeper:
    def __init__(self, runtime: Runtime) -> None:
        self._config = runtime.config
        self._model = runtime.read_model
        self._forgetting = Forgetting(runtime.config, runtime.settings)
        self._erasures_seen: dict[str, int] = {}

    async def run(self) -> None:
        every_ms, due_ms = min(_RETENTION_EVERY_MS, self._forgetting.kept_ms // 4), 0
        while True:
            # Health reports an outage, and the next sweep starts over.
            with suppress(PyMongoError):
                await self._erase()
                await store.drop_payloads(self._model, {"payloadUntil": {"$lte": now_ms()}})
                if now_ms() >= due_ms:
                    await self.drop_outlived()
                    due_ms = now_ms() + every_ms
            await asyncio.sleep(1)

    async def drop_outlived(self) -> None:
        """Attempts, deliveries, then messages: what a crash leaves can still be found."""
        at_ms = now_ms()
        old = Period(0, self._forgetting.cutoffs(at_ms)[1])
        async for rows in self._oldest(DELIVERIES, old, {"status": {"$ne": PENDING}}):
            gone = [r for r in rows if self._forgetting.is_outlived(r, accepted_at(r), at_ms)]
            await self._delete(ATTEMPTS, [id_ for row in gone for id_ in row.get("attempts", ())])
            await self._delete(DELIVERIES, [row["_id"] for row in gone])
        async for rows in self._oldest(MESSAGES, old, {}):
            first, last = (of_message(rows[index]["_id"])["_id"] for index in (0, -1))
            left = self._model.deliveries.find({"_id": first | {"$lt": last["$lt"]}}, {"_id": 1})
            needed = {message_of(delivery["_id"]) async for delivery in left}
            await self._delete(MESSAGES, [row["_id"] for row in rows if row["_id"] not in needed])
        async for rows in self._oldest(REFUSALS, old, {}):
            await self._delete(REFUSALS, [row["_id"] for row in rows])
        # An attempt that was written just as its delivery went is older than every delivery.
        oldest = await self._model.deliveries.find_one({}, sort=[("_id", 1)])
        stray = {"delivery": {"$lt": oldest["_id"]}} if oldest else {}
        before = old & Period(0, time_of(oldest["_id"])) if oldest else old
        async for rows in self._oldest(ATTEMPTS, before, stray):
            await self._delete(ATTEMPTS, [row["_id"] for row in rows])

    async def _erase(self) -> None:
        """Sweeps when an erasure is new, and again once nothing can be on its way in."""
        config = self._config
        lengths = {"deletions": len(config.erased), "channels": len(config.channel_erasures)}
        if not any(lengths.values()):
            return
        done = await self._model.erasures.find_one({"_id": "done"}) or {}
        if all(done.get(name, 0) >= length for name, length in lengths.items()):
            return
        times = {
            "deletions": list(config.erased.values()),
            "channels": [time_of(each.id) for each in config.channel_erasures],
        }
        settled = {name: _settled(times[name], done.get(name, 0)) for name in times}
        if lengths != self._erasures_seen or any(n > done.get(k, 0) for k, n in settled.items()):
            await self._drop_erased()
            await self._model.erasures.update_one({"_id": "done"}, {"$max": settled}, upsert=True)
            self._erasures_seen = lengths

    async def _drop_erased(self) -> None:
        suspects = Wanted(lambda labels: self._forgetting.is_erased(labels, 0))
        paging = Paging(_ROWS_AT_ONCE, None, descending=True, backwards=False)
        for table in (ATTEMPTS, DELIVERIES, MESSAGES, REFUSALS):
            finder = Finder(self._model, table, without=("event", "headers", "body"))
            async for rows in finder.rows(suspects, paging):
                gone = filter(self._forgetting.has_erased, rows)
                await self._delete(table, [row["_id"] for row in gone])

    async def _oldest(
        self, table: Table, period: Period, where: Document
    ) -> AsyncIterator[list[Document]]:
        query = {"_id": table.ids_in(period), **where}
        fields = ("status", "reason", "attempts")
        async with table.of(self._model).find(query, fields, sort=[("_id", 1)]) as found:
            while rows := await found.to_list(_ROWS_AT_ONCE):
                yield rows

    async def _delete(self, table: Table, ids: list[str]) -> None:
        if ids:
            async with noting(self._model, table, ids):
                await table.of(self._model).delete_many({"_id": {"$in": ids}})


def _settled(times_ms: list[int], done: int) -> int:
    """How many of the erasures, from the first, are old enough to be done with."""
    while done < len(times_ms) and times_ms[done] < now_ms() - _SETTLE_MS:
        done += 1
    return done
