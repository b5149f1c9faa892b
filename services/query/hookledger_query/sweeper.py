"""Removes from MongoDB what reads already leave out: erased history, and what is past retention."""

import asyncio
from collections.abc import AsyncIterator

from pymongo.errors import PyMongoError

from hookledger_common.clock import now_ms
from hookledger_common.ids import time_of
from hookledger_common.mongo import Document
from hookledger_common.runtime import Runtime
from hookledger_query import store
from hookledger_query.forgetting import Forgetting, accepted_at
from hookledger_query.tables import ATTEMPTS, DELIVERIES, MESSAGES, Table

_SETTLE_MS = 60_000
"""A projection may still be writing rows that it read before it heard of the erasure."""
_ROWS_AT_ONCE = 5000


class Sweeper:
    def __init__(self, runtime: Runtime) -> None:
        self._config = runtime.config
        self._model = runtime.read_model
        self._forgetting = Forgetting(runtime.config, runtime.settings)

    async def run(self) -> None:
        while True:
            await asyncio.sleep(2)
            try:
                await self._erase()
                await store.drop_payloads(self._model, {"payloadUntil": {"$lte": now_ms()}})
            except PyMongoError:
                # Health reports the outage, and the next sweep starts over.
                continue

    async def _erase(self) -> None:
        config = self._config
        lists = {
            "deletions": list(config.erased.items()),
            "channels": [(each.endpoint, time_of(each.id)) for each in config.channel_erasures],
        }
        done = await self._model.erasures.find_one({"_id": "done"}) or {}
        for name, erasures in lists.items():
            settled_ms = now_ms() - _SETTLE_MS
            count = done.get(name, 0)
            for index, (id_, at_ms) in enumerate(erasures[count:], count):
                await self._erase_from(id_)
                count += index == count and at_ms < settled_ms
            if count > done.get(name, 0):
                await self._model.erasures.update_one(
                    {"_id": "done"}, {"$max": {name: count}}, upsert=True
                )

    async def _erase_from(self, id_: str) -> None:
        if id_.startswith("app_"):
            async for messages in self._batches(MESSAGES, {"app": id_}):
                await self._delete(MESSAGES, [row["_id"] for row in messages])
            return
        async for rows in self._batches(DELIVERIES, {"endpoint": id_}):
            gone = [row for row in rows if self._forgetting.is_erased(row, accepted_at(row))]
            await self._delete(ATTEMPTS, [each for row in gone for each in row.get("attempts", ())])
            await self._delete(DELIVERIES, [row["_id"] for row in gone])

    async def _batches(self, table: Table, query: Document) -> AsyncIterator[list[Document]]:
        async with table.of(self._model).find(query, {"event": 0}) as found:
            while rows := await found.to_list(_ROWS_AT_ONCE):
                yield rows

    async def _delete(self, table: Table, ids: list[str]) -> None:
        if ids:
            await table.of(self._model).delete_many({"_id": {"$in": ids}})
