"""Reads the history: messages, deliveries and attempts."""

import asyncio
from dataclasses import dataclass

import msgspec

from hookledger_common.clock import to_datetime
from hookledger_common.errors import NotFound
from hookledger_common.events import MessageAccepted
from hookledger_common.ids import deliveries_of
from hookledger_common.mongo import Document
from hookledger_common.read_model import Freshness
from hookledger_common.runtime import Runtime
from hookledger_query import store
from hookledger_query.erasure import Erasure
from hookledger_query.paging import Paging
from hookledger_query.rows import STATUSES

AS_OF = "Hookledger-As-Of"
_MESSAGE = msgspec.msgpack.Decoder(MessageAccepted)


def message_in(row: Document) -> MessageAccepted:
    return _MESSAGE.decode(row["event"])


def as_of(freshness: Freshness) -> dict[str, str]:
    """The header that says how stale an answer may be."""
    instant = to_datetime(freshness.as_of_ms).isoformat(timespec="milliseconds")
    return {AS_OF: instant.replace("+00:00", "Z")}


@dataclass(frozen=True)
class Selection:
    """Which deliveries. Each field is an id."""

    app: str | None = None
    endpoint: str | None = None
    message: str | None = None


class History:
    def __init__(self, runtime: Runtime, erasure: Erasure) -> None:
        self.model = runtime.read_model
        self._config = runtime.config
        self._feed = runtime.feed
        self._erasure = erasure

    async def message(self, app_id: str, ref: str) -> MessageAccepted:
        """`ref` is an id or an event id. Not found only once the history is up with the log."""
        if not (row := await self._message(app_id, ref)):
            (await self.model.settle_messages(app_id)).require()
            if not (row := await self._message(app_id, ref)):
                raise NotFound(f"This app has no message with the id or eventId {ref[:256]!r}.")
        return message_in(row)

    async def delivery(self, id_: str) -> Document | None:
        rows = await self.visible(await self.model.deliveries.find({"_id": id_}).to_list(None))
        return rows[0] if rows else None

    async def deliveries(
        self, selection: Selection, status: str | None, paging: Paging
    ) -> list[Document]:
        query, hint = await self._query(selection)
        query["status"] = status or {"$in": STATUSES}
        return await self.visible(await paging.of_rows(self.model.deliveries, query, hint))

    async def counts(self, selection: Selection) -> dict[str, int]:
        query, hint = await self._query(selection)
        deliveries = self.model.deliveries
        counting = (deliveries.count_documents(query | {"status": s}, hint=hint) for s in STATUSES)
        return dict(zip(STATUSES, await asyncio.gather(*counting), strict=True))

    async def attempt_ids(self, selection: Selection) -> list[str]:
        """For one message's deliveries."""
        query, hint = await self._query(selection)
        rows = await self.model.deliveries.find(query, {"attempts": 1}, hint=hint).to_list(None)
        return [id_ for row in rows for id_ in row.get("attempts", ())]

    async def attempts(self, ids: list[str]) -> list[Document]:
        """In the order of `ids`."""
        found = {row["_id"]: row async for row in self.model.attempts.find({"_id": {"$in": ids}})}
        return await self.visible([found[id_] for id_ in ids if id_ in found])

    async def visible(self, rows: list[Document]) -> list[Document]:
        """The rows whose endpoints exist. Render them before the next `await`."""
        await self._feed.reach(max((row["routed"] for row in rows), default=0))
        return [row for row in rows if row["endpoint"] in self._config.endpoints]

    async def _message(self, app_id: str, ref: str) -> Document | None:
        query = {"app": app_id, "$or": [{"_id": ref}, {"eventId": ref}]}
        row: Document | None = await self.model.messages.find_one(query)
        return row

    async def _query(self, selection: Selection) -> tuple[Document, list[tuple[str, int]]]:
        query: Document = {}
        hint = store.BY_STATUS
        if selection.app:
            query["app"], hint = selection.app, store.BY_APP
        if selection.endpoint:
            # An endpoint is in one app, so this alone selects, and the index covers it.
            query, hint = {"endpoint": selection.endpoint}, store.BY_ENDPOINT
        elif erased := await self._erasure.unfinished():
            query["endpoint"] = {"$nin": erased}
        if selection.message:
            prefix = deliveries_of(selection.message)
            query["_id"], hint = {"$gte": prefix, "$lt": prefix + "g"}, [("_id", 1)]
        return query, hint
