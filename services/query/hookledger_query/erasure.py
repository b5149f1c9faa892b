"""Removes the history of deleted apps and endpoints from MongoDB.

Until that is done, reads leave it out by id.
"""

import asyncio

from pymongo.errors import PyMongoError

from hookledger_common.clock import now_ms
from hookledger_common.mongo import Collection, Document
from hookledger_common.runtime import Runtime

_SETTLE_MS = 60_000
"""A projection may still be writing rows that it read before it heard of the deletion."""
_ROWS_AT_ONCE = 5000


class Erasure:
    def __init__(self, runtime: Runtime) -> None:
        self._erased = runtime.config.erased
        self._model = runtime.read_model
        self._finished = runtime.mongo.collections["erasures"]

    async def unfinished(self) -> list[str]:
        """The deleted apps and endpoints that may still have rows."""
        if not self._erased:
            return []
        done = await self._finished.find_one({"_id": "done"}) or {"count": 0}
        return list(self._erased)[done["count"] :]

    async def run(self) -> None:
        while True:
            await asyncio.sleep(5)
            try:
                await self._sweep()
            except PyMongoError:
                # Health reports the outage, and the next sweep starts over.
                continue

    async def _sweep(self) -> None:
        unfinished = await self.unfinished()
        count = len(self._erased) - len(unfinished)
        settled = True
        for id_ in unfinished:
            settled = settled and self._erased[id_] < now_ms() - _SETTLE_MS
            if id_.startswith("app_"):
                await _delete(self._model.messages, {"app": id_})
            else:
                await _delete(self._model.deliveries, {"endpoint": id_})
                await _delete(self._model.attempts, {"endpoint": id_})
            count += settled
        if unfinished:
            await self._finished.update_one(
                {"_id": "done"}, {"$max": {"count": count}}, upsert=True
            )


async def _delete(collection: Collection, query: Document) -> None:
    while rows := await collection.find(query, {"_id": 1}, limit=_ROWS_AT_ONCE).to_list(None):
        await collection.delete_many({"_id": {"$in": [row["_id"] for row in rows]}})
