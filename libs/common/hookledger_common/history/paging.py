"""Pages of a list, newest first. A cursor is an id, so inserts between pages cannot shift it."""

import heapq
import re
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Any, Generic, Literal, TypeVar

from fastapi import Depends, Query

from hookledger_common.api.models import Out
from hookledger_common.errors import Invalid
from hookledger_common.history.search import Period
from hookledger_common.ids import time_of
from hookledger_common.mongo import Document

Item = TypeVar("Item")
_CURSOR = re.compile(r"(?P<back>-?)(?P<id>[a-z]+_[0-9a-f]{27,43}|name_[A-Za-z0-9_.-]{1,256})")


class Page(Out, Generic[Item]):
    data: list[Item]
    iterator: str | None
    prev_iterator: str | None
    done: bool


@dataclass(frozen=True)
class Paging:
    limit: int
    beyond: str | None
    descending: bool
    """The direction of reading, which a `prevIterator` reverses."""
    backwards: bool

    def expect(self, *prefixes: str) -> None:
        if self.beyond and self.beyond.partition("_")[0] not in prefixes:
            raise Invalid("This cursor is from another list.", "query", "iterator")

    def period(self) -> Period:
        """When the rows from this page on can lie."""
        if not self.beyond:
            return Period()
        at_ms = time_of(self.beyond)
        return Period(0, at_ms + 1) if self.descending else Period(at_ms)

    def of_ids(self, ids: Iterable[str]) -> list[str]:
        """This page of ids that are at hand, and one more if there is one."""
        beyond = self.beyond
        if beyond:
            ids = (i for i in ids if (i < beyond if self.descending else i > beyond))
        return (heapq.nlargest if self.descending else heapq.nsmallest)(self.limit + 1, ids)

    def page(self, ids: Sequence[str], show: Callable[[int], Any]) -> dict[str, Any]:
        """`show` renders the item at an index of `ids`, which is as `of_ids` gives them."""
        shown = list(range(min(len(ids), self.limit)))[:: -1 if self.backwards else 1]
        return {
            "data": [show(index) for index in shown],
            "iterator": ids[shown[-1]] if shown else None,
            "prevIterator": "-" + ids[shown[0]] if shown else None,
            "done": len(ids) <= self.limit,
        }


Read = Callable[[Paging], Awaitable[list[Document]]]
"""Gives that page of rows, and one more."""


async def every_page(read: Read, paging: Paging) -> AsyncIterator[list[Document]]:
    """Each is read afresh, so that a slow reader holds neither memory nor a cursor."""
    while rows := await read(paging):
        yield rows
        paging = replace(paging, beyond=rows[-1]["_id"])


async def _paging(
    limit: Annotated[int, Query(ge=1, le=250)] = 50,
    iterator: Annotated[str | None, Query(description="From the previous page.")] = None,
    order: Literal["descending", "ascending"] = "descending",
) -> Paging:
    if not iterator:
        return Paging(limit, None, order == "descending", backwards=False)
    if not (cursor := _CURSOR.fullmatch(iterator)):
        raise Invalid("Pass back a page's iterator or prevIterator as it is.", "query", "iterator")
    backwards = bool(cursor["back"])
    return Paging(limit, cursor["id"], (order == "descending") != backwards, backwards)


Paged = Annotated[Paging, Depends(_paging)]
