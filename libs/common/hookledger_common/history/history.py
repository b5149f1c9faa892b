"""Reads the history: messages, deliveries and attempts. It leaves out what is gone."""

from collections.abc import AsyncIterator, Iterable
from dataclasses import replace
from functools import partial

from hookledger_common.clock import now_ms
from hookledger_common.errors import NotFound
from hookledger_common.history.finder import Finder, Wanted
from hookledger_common.history.forgetting import Forgetting, accepted_at
from hookledger_common.history.paging import Paging, every_page
from hookledger_common.history.rows import STATUSES
from hookledger_common.history.search import Period, Search
from hookledger_common.history.tables import (
    ATTEMPTS,
    BY_APP,
    BY_ENDPOINT,
    BY_ID,
    BY_TAG,
    DELIVERIES,
    MESSAGES,
    REFUSALS,
    Table,
)
from hookledger_common.ids import deliveries_of, message_of
from hookledger_common.mongo import Document
from hookledger_common.runtime import Runtime


def of_message(message_id: str) -> Document:
    """Selects its deliveries."""
    prefix = deliveries_of(message_id)
    return {"_id": {"$gte": prefix, "$lt": prefix + "g"}}


class History:
    def __init__(self, runtime: Runtime) -> None:
        self.model = runtime.read_model
        self.config = runtime.config
        self.forgetting = Forgetting(runtime.config, runtime.settings)
        self.finders = {
            t: Finder(self.model, t) for t in (MESSAGES, DELIVERIES, ATTEMPTS, REFUSALS)
        }
        self._feed = runtime.feed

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

    async def deliveries_of(self, message_id: str) -> list[Document]:
        rows = await self.model.deliveries.find(of_message(message_id)).to_list(None)
        return await self._visible(DELIVERIES, rows)

    async def by_id(self, table: Table, ids: Iterable[str]) -> dict[str, Document]:
        """Those that are there. Render them before the next `await`."""
        rows = await table.of(self.model).find({"_id": {"$in": list(ids)}}).to_list(None)
        return {row["_id"]: row for row in await self._visible(table, rows)}

    async def page(self, table: Table, search: Search, paging: Paging) -> list[Document]:
        """This page of the rows that match, and one more. Render them before the next `await`."""
        return await self.first(table, await self._wanted(table, search), paging)

    def pages(self, table: Table, search: Search, paging: Paging) -> AsyncIterator[list[Document]]:
        return every_page(partial(self.page, table, search), paging)

    async def first(self, table: Table, wanted: Wanted, paging: Paging) -> list[Document]:
        page: list[Document] = []
        async for rows in self.finders[table].rows(wanted, paging):
            page += await self._visible(table, rows)
            if len(page) > paging.limit:
                break
        # An endpoint may have been deleted while the later batches were read.
        return [row for row in page if not self.forgetting.has_erased(row)][: paging.limit + 1]

    async def _wanted(self, table: Table, search: Search) -> Wanted:
        period, index = search.period, None
        where: Document = {"app": search.app} if search.app and table is MESSAGES else {}
        if table is MESSAGES:
            period &= Period(self.forgetting.cutoffs(now_ms())[1])
        if search.statuses is not None:
            where["status"] = {"$in": list(search.statuses)}
        if search.reason:
            where["reason"] = str(search.reason)
        if search.message:
            where, index = await self._of_message(table, search.message), BY_ID
        elif search.tag:
            where, index = where | {"app": search.app}, BY_TAG
        elif search == Search(search.app, period=search.period):
            index = BY_APP if table is MESSAGES else None if search.app else BY_ID
        elif table is DELIVERIES and search.endpoint and _is_of_one_endpoint(search):
            where.setdefault("status", {"$in": list(STATUSES)})
            where, index = where | {"endpoint": search.endpoint}, BY_ENDPOINT
        if search.tag:
            where |= {"tags": search.tag} | _selection(search)
        matches = search.test(self.config)
        return Wanted(
            lambda row: matches(row) and not self.forgetting.is_deleted(row),
            period,
            search.app,
            where,
            index,
        )

    async def _of_message(self, table: Table, message_id: str) -> Document:
        if table is DELIVERIES:
            return of_message(message_id)
        rows = await self.deliveries_of(message_id)
        return {"_id": {"$in": [id_ for row in rows for id_ in row.get("attempts", ())]}}

    async def _visible(self, table: Table, rows: list[Document]) -> list[Document]:
        forgetting, at_ms = self.forgetting, now_ms()
        await self._feed.reach(max((row.get("routed", 0) for row in rows), default=0))
        if table is DELIVERIES:
            rows = [r for r in rows if not forgetting.is_outlived(r, accepted_at(r), at_ms)]
        elif table is ATTEMPTS:
            cutoff_ms = forgetting.cutoffs(at_ms)[1]
            if old := {row["delivery"] for row in rows if accepted_at(row) < cutoff_ms}:
                gone = old - (await self.by_id(DELIVERIES, old)).keys()
                rows = [row for row in rows if row["delivery"] not in gone]
        return [row for row in rows if not forgetting.has_erased(row)]

    async def _message(self, app_id: str, ref: str) -> Document | None:
        """Past retention, a message lasts as long as one of its deliveries."""
        # An event id is free again after retention, so two rows may have it.
        query = {"$or": [{"_id": ref, "app": app_id}, {"eventId": ref, "app": app_id}]}
        rows: list[Document] = await self.model.messages.find(query).to_list(None)
        for row in sorted(rows, key=accepted_at, reverse=True):
            is_recent = accepted_at(row) >= self.forgetting.cutoffs(now_ms())[1]
            if is_recent or await self.deliveries_of(row["_id"]):
                return row
        return None


def _is_of_one_endpoint(search: Search) -> bool:
    """Whether it asks for no more than the index of endpoints and statuses holds."""
    plain = Search(search.app, search.endpoint, period=search.period, statuses=search.statuses)
    return replace(search, without_jobs=False) == plain


def _selection(search: Search) -> Document:
    """Saves fetching the rows with a common tag that another filter would then turn away."""
    types = search.event_types and {"$in": list(search.event_types)}
    conditions = {"endpoint": search.endpoint, "channels": search.channel, "type": types}
    return {name: condition for name, condition in conditions.items() if condition}
