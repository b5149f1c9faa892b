"""Reads the history: messages, deliveries and attempts."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable
from typing import TypeVar

from hookledger_common.errors import NotFound
from hookledger_common.ids import deliveries_of, message_of
from hookledger_common.mongo import Document
from hookledger_common.runtime import Runtime
from hookledger_query.forgetting import Forgetting
from hookledger_query.paging import Paging
from hookledger_query.search import Search
from hookledger_query.tables import ATTEMPTS, DELIVERIES, MESSAGES, Table

Key = TypeVar("Key", bound=Hashable)


class History:
    def __init__(self, runtime: Runtime) -> None:
        self.model = runtime.read_model
        self._config = runtime.config
        self._feed = runtime.feed
        self._forgetting = Forgetting(runtime.config, runtime.settings)

    async def message(self, app_id: str, ref: str) -> Document:
        """`ref` is an id or an event id. Not found only once the history is up with the log."""
        if not (row := await self._message(app_id, ref)):
            (await self.model.settle_messages(app_id)).require()
            if not (row := await self._message(app_id, ref)):
                raise NotFound(f"This app has no message with the id or eventId {ref[:256]!r}.")
        return row

    async def messages_of(self, deliveries: Iterable[str]) -> dict[str, Document]:
        query = {"_id": {"$in": [message_of(each) for each in deliveries]}}
        return {row["_id"]: row for row in await self.model.messages.find(query).to_list(None)}

    async def by_id(self, table: Table, ids: Iterable[str]) -> dict[str, Document]:
        """Those that are there. Render them before the next `await`."""
        rows = await table.of(self.model).find({"_id": {"$in": list(ids)}}).to_list(None)
        return {row["_id"]: row for row in await self._visible(table, rows)}

    async def page(self, table: Table, search: Search, paging: Paging) -> list[Document]:
        """This page of the rows that match, and one more if there is one."""
        query = await self._query(table, search)
        if paging.beyond:
            query = {
                "$and": [query, {"_id": {"$lt" if paging.descending else "$gt": paging.beyond}}]
            }
        order = [("_id", -1 if paging.descending else 1)]
        tests, page = search.tests(self._config), list[Document]()
        async with table.of(self.model).find(
            query, sort=order, batch_size=paging.limit + 1
        ) as found:
            while len(page) <= paging.limit and (rows := await found.to_list(paging.limit + 1)):
                page += await self._visible(table, [r for r in rows if all(t(r) for t in tests)])
        return page[: paging.limit + 1]

    async def count(
        self, table: Table, search: Search, key: Callable[[Document], Key]
    ) -> Counter[Key]:
        """How many rows match, by a key of their labels."""
        labels = ("app", "endpoint", "type", "channels", "context", "status", "reason")
        group = {"_id": {n: f"${n}" for n in labels}, "n": {"$sum": 1}}
        counts, tests = Counter[Key](), search.tests(self._config)
        query = await self._query(table, search)
        if erasures := [each.endpoint for each in self._config.channel_erasures]:
            group["_id"] = {n: f"${n}" for n in labels} | {
                "_id": {"$cond": [{"$in": ["$endpoint", erasures]}, "$_id", "any_0"]}
            }
        async for row in table.of(self.model).aggregate([{"$match": query}, {"$group": group}]):
            found = {"_id": "any_0"} | row["_id"]
            if all(test(found) for test in tests) and not self._forgetting.has_erased(found):
                counts[key(found)] += row["n"]
        return counts

    async def _query(self, table: Table, search: Search) -> Document:
        query: Document = {"_id": table.ids_in(search.period)}
        for name, value in (
            ("app", search.app),
            ("endpoint", search.endpoint),
            ("tags", search.tag),
        ):
            if value:
                query[name] = value
        if search.message:
            prefix = deliveries_of(search.message)
            own: Document = {"_id": {"$gte": prefix, "$lt": prefix + "g"}}
            if table is ATTEMPTS:
                rows = await DELIVERIES.of(self.model).find(own).to_list(None)
                own = {"_id": {"$in": [id_ for row in rows for id_ in row.get("attempts", ())]}}
            query = {"$and": [query, own]}
        return query

    async def _visible(self, table: Table, rows: list[Document]) -> list[Document]:
        if table is not MESSAGES:
            await self._feed.reach(max((row["routed"] for row in rows), default=0))
        return [row for row in rows if not self._forgetting.has_erased(row)]

    async def _message(self, app_id: str, ref: str) -> Document | None:
        query = {"app": app_id, "$or": [{"_id": ref}, {"eventId": ref}]}
        row: Document | None = await self.model.messages.find_one(query)
        return row
