"""Answers with rows of history: one page, or all of them as a stream."""

import csv
import io
import re
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from dataclasses import dataclass, replace
from datetime import datetime
from functools import partial
from typing import Annotated, Any

import msgspec
from fastapi import Depends, Query, Response
from fastapi.responses import StreamingResponse
from pydantic import BaseModel

from hookledger_common.clock import to_datetime
from hookledger_common.history.history import History
from hookledger_common.history.paging import Paged, Paging, Read, every_page
from hookledger_common.history.search import Search
from hookledger_common.history.tables import Table
from hookledger_common.mongo import Document
from hookledger_common.read_model import Freshness
from hookledger_query.filters import listed, one_of

AS_OF = "Hookledger-As-Of"
_MEDIA_TYPES = {"csv": "text/csv", "jsonl": "application/jsonl"}
_FORMULA = re.compile(r"\s*[-=+@]|[\t\r\n']")


def _instant(moment: datetime) -> str:
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")


def as_of(freshness: Freshness) -> dict[str, str]:
    """The header that says how stale an answer may be."""
    return {AS_OF: _instant(to_datetime(freshness.as_of_ms))}


def exact_json(body: object, freshness: Freshness) -> Response:
    """Encoded by msgspec, so that payloads keep their bytes."""
    return Response(msgspec.json.encode(body), 200, as_of(freshness), "application/json")


def plain(model: BaseModel) -> Document:
    return model.model_dump(by_alias=True)


@dataclass(frozen=True)
class Shape:
    """How a list shows its rows."""

    model: type[BaseModel]
    show: Callable[[list[Document]], Awaitable[dict[str, Document]]]
    """Gives the items by their rows' ids. It may leave out a row that has just been erased."""
    has_payloads: bool = False

    @classmethod
    def of(cls, model: type[BaseModel], view: Callable[[Document], BaseModel]) -> "Shape":
        """For items that need nothing but their own row."""

        async def show(rows: list[Document]) -> dict[str, Document]:
            return {row["_id"]: plain(view(row)) for row in rows}

        return cls(model, show)


@dataclass(frozen=True)
class Listing:
    paging: Paging
    format: str | None

    async def answer(
        self, history: History, table: Table, search: Search, shape: Shape, freshness: Freshness
    ) -> Response:
        self.paging.expect(table.prefix)
        read = partial(history.page, table, search)
        return await self.answer_with(table.name, read, shape, freshness)

    async def answer_with(
        self, title: str, read: Read, shape: Shape, freshness: Freshness
    ) -> Response:
        if self.format:
            # A file has nowhere to say that it is stale.
            freshness.require()
            items = _all_items(read, shape, self.paging)
            body = _csv(items, shape) if self.format == "csv" else _json_lines(items)
            name = {"Content-Disposition": f'attachment; filename="{title}.{self.format}"'}
            return StreamingResponse(body, 200, as_of(freshness) | name, _MEDIA_TYPES[self.format])
        rows = await read(self.paging)
        ids, shown = [row["_id"] for row in rows], await shape.show(rows[: self.paging.limit])
        page = self.paging.page(ids, lambda index: shown.get(ids[index]))
        return exact_json(page | {"data": [item for item in page["data"] if item]}, freshness)


async def _all_items(read: Read, shape: Shape, paging: Paging) -> AsyncIterator[Iterable[Document]]:
    paging = replace(paging, limit=32 if shape.has_payloads else 500)
    async for rows in every_page(read, paging):
        yield (await shape.show(rows)).values()


async def _json_lines(pages: AsyncIterator[Iterable[Document]]) -> AsyncIterator[bytes]:
    # Inside JSON, a raw line break can only be a payload's layout.
    async for items in pages:
        yield b"".join(msgspec.json.encode(i).translate(None, b"\r\n") + b"\n" for i in items)


async def _csv(pages: AsyncIterator[Iterable[Document]], shape: Shape) -> AsyncIterator[bytes]:
    columns = [field.alias or name for name, field in shape.model.model_fields.items()]
    yield _csv_lines([columns])
    async for items in pages:
        yield _csv_lines([_cell(item[column]) for column in columns] for item in items)


def _csv_lines(lines: Iterable[list[str]]) -> bytes:
    text = io.StringIO()
    # All quoted, so that a spreadsheet that splits at semicolons starts no cell inside one.
    csv.writer(text, quoting=csv.QUOTE_ALL).writerows(lines)
    return text.getvalue().encode()


def _cell(value: Any) -> str:
    """An apostrophe keeps a spreadsheet from running text as a formula."""
    if value is None or isinstance(value, datetime):
        return _instant(value) if value else ""
    text = value if isinstance(value, str) else msgspec.json.encode(value).decode()
    return f"'{text}" if _FORMULA.match(text) else text


async def _listing(
    paging: Paged,
    format: Annotated[
        str | None,
        one_of(_MEDIA_TYPES),
        listed(_MEDIA_TYPES),
        Query(description="Streams every row that matches, in place of a page."),
    ] = None,
) -> Listing:
    return Listing(paging, format)


Listed = Annotated[Listing, Depends(_listing)]
