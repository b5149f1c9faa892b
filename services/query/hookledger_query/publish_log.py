"""Reads accepted and refused publishes as one list. An accepted one is its message's row."""

import asyncio
from collections.abc import Set
from dataclasses import dataclass, replace

from hookledger_common.clock import now_ms
from hookledger_common.history.finder import Wanted
from hookledger_common.history.history import History
from hookledger_common.history.paging import Paging
from hookledger_common.history.rows import OPERATOR
from hookledger_common.history.search import Period
from hookledger_common.history.tables import BY_APP, BY_ID, MESSAGES, REFUSALS, Table
from hookledger_common.mongo import Document
from hookledger_query.refusal_rows import without_lost_payloads

ACCEPTED = 202
TABLES = (MESSAGES, REFUSALS)


@dataclass(frozen=True)
class PublishSearch:
    """A row must have one of the values of each field that has any."""

    period: Period
    ids: Set[str] = frozenset()
    status_classes: Set[int] = frozenset()
    apps: Set[str] = frozenset()
    contexts: Set[str] = frozenset()
    publishers: Set[str] = frozenset()
    endpoints: Set[str] = frozenset()

    @property
    def only_app(self) -> str | None:
        return next(iter(self.apps)) if len(self.apps) == 1 else None

    def admits(self, labels: Document) -> bool:
        pairs = (
            (self.status_classes, [labels.get("code", ACCEPTED) // 100]),
            (self.apps, [labels["app"]]),
            (self.contexts, [labels.get("context", "default")]),
            (self.publishers, [labels.get("publisher", OPERATOR)]),
            (self.endpoints, labels.get("endpoints", ())),
        )
        return all(not wanted or any(v in wanted for v in has) for wanted, has in pairs)

    def may_find(self, table: Table) -> bool:
        classes = self.status_classes or {2, 4, 5}
        return 2 in classes if table is MESSAGES else classes != {2} and not self.endpoints


async def page(history: History, search: PublishSearch, paging: Paging) -> list[Document]:
    """This page of the rows that match, and one more. Render them before the next `await`."""
    found = await asyncio.gather(
        *(_page_of(history, table, search, paging) for table in TABLES if search.may_find(table))
    )
    rows = [row for each in found for row in each]
    rows.sort(key=lambda row: _place(row["_id"]), reverse=paging.descending)
    rows = await without_lost_payloads(history.model, rows[: paging.limit + 1])
    return [row for row in rows if not history.forgetting.has_erased(row)]


async def _page_of(
    history: History, table: Table, search: PublishSearch, paging: Paging
) -> list[Document]:
    forgetting, unfiltered = history.forgetting, PublishSearch(search.period)
    wanted = Wanted(
        lambda labels: search.admits(labels) and not forgetting.is_deleted(labels),
        search.period & Period(forgetting.cutoffs(now_ms())[1]),
        search.only_app,
    )
    if search.ids:
        wanted = replace(wanted, where={"_id": {"$in": list(search.ids)}}, index=BY_ID)
    elif search == unfiltered:
        wanted = replace(wanted, index=BY_ID)
    elif wanted.app and table is MESSAGES and replace(search, apps=frozenset()) == unfiltered:
        wanted = replace(wanted, where={"app": wanted.app}, index=BY_APP)
    if paging.beyond:
        paging = replace(paging, beyond=f"{table.prefix}_{_place(paging.beyond)}")
    return await history.first(table, wanted, paging)


def _place(id_: str) -> str:
    """Ids of both kinds sort by time, once their prefixes are off."""
    return id_.partition("_")[2]
