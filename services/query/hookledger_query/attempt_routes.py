"""The routes that read the log of attempts."""

from dataclasses import replace
from typing import Annotated

from fastapi import APIRouter, Depends, Request, Response

from hookledger_common.errors import NotFound
from hookledger_common.history.history import History
from hookledger_common.history.paging import Page
from hookledger_common.history.rows import DELIVERED, FAILED, RETRYING
from hookledger_common.history.search import Search
from hookledger_common.history.tables import ATTEMPTS
from hookledger_common.ids import message_of
from hookledger_common.mongo import Document
from hookledger_common.runtime import Runtime
from hookledger_query.config_routes import caught_up
from hookledger_query.filters import (
    CodeClassFilter,
    OutcomeFilter,
    SvixFilters,
    SvixStatusFilter,
    TimelineFilters,
    TriggerFilter,
    only_app,
    resolve,
    views_for,
)
from hookledger_query.listing import Listed, Shape, exact_json, plain
from hookledger_query.message_views import message_item
from hookledger_query.views import AttemptOut, SvixAttemptOut

_OUTCOMES = {0: (DELIVERED,), 2: (RETRYING, FAILED)}
"""By Svix's status. An attempt is listed once it has ended, so none has the others."""


async def _svix_filters(
    search: SvixFilters, status: SvixStatusFilter = None, status_code_class: CodeClassFilter = None
) -> Search:
    statuses = None if status is None else _OUTCOMES.get(status, ())
    return replace(search, statuses=statuses, status_code_class=status_code_class)


def router(runtime: Runtime, history: History) -> APIRouter:
    routes = APIRouter(tags=["Attempts"], dependencies=[caught_up(runtime)])
    config = runtime.config

    async def svix_shape(
        request: Request, with_content: bool = True, with_msg: bool = False
    ) -> Shape:
        views = views_for(request, config)

        async def show(rows: list[Document]) -> dict[str, Document]:
            items = {row["_id"]: plain(views.svix_attempt(row)) for row in rows}
            messages = await history.messages_of(r["delivery"] for r in rows) if with_msg else {}
            for item in items.values():
                if message := messages.get(item["msgId"]):
                    item["msg"] = message_item(message, with_content=with_content)
            return items

        return Shape(SvixAttemptOut, show, has_payloads=with_msg)

    @routes.get("/attempt", response_model=Page[AttemptOut])
    async def list_attempts(
        request: Request,
        search: TimelineFilters,
        listing: Listed,
        status: OutcomeFilter = None,
        trigger: TriggerFilter = None,
    ) -> Response:
        """`since` and `until` concern when the attempt began."""
        search = replace(search, statuses=[status] if status else None, trigger=trigger)
        search, freshness = await resolve(search, config, history, only_app(request))
        shape = Shape.of(AttemptOut, views_for(request, config).attempt)
        return await listing.answer(history, ATTEMPTS, search, shape, freshness)

    @routes.get("/app/{app}/attempt/endpoint/{endpoint}", response_model=Page[SvixAttemptOut])
    async def list_attempts_by_endpoint(
        app: str,
        endpoint: str,
        search: Annotated[Search, Depends(_svix_filters)],
        shape: Annotated[Shape, Depends(svix_shape)],
        listing: Listed,
    ) -> Response:
        search = replace(search, app=app, endpoint=endpoint)
        search, freshness = await resolve(search, config, history)
        return await listing.answer(history, ATTEMPTS, search, shape, freshness)

    @routes.get("/app/{app}/attempt/msg/{msg}", response_model=Page[SvixAttemptOut])
    async def list_attempts_by_message(
        app: str,
        msg: str,
        search: Annotated[Search, Depends(_svix_filters)],
        shape: Annotated[Shape, Depends(svix_shape)],
        listing: Listed,
        endpoint_id: str | None = None,
    ) -> Response:
        search = replace(search, app=app, message=msg, endpoint=endpoint_id or None)
        search, freshness = await resolve(search, config, history)
        return await listing.answer(history, ATTEMPTS, search, shape, freshness)

    @routes.get("/app/{app}/msg/{msg}/attempt/{attempt}", response_model=SvixAttemptOut)
    async def get_attempt(app: str, msg: str, attempt: str, request: Request) -> Response:
        search, freshness = await resolve(Search(app, message=msg), config, history)
        row = (await history.by_id(ATTEMPTS, [attempt])).get(attempt)
        if not row or message_of(row["delivery"]) != search.message:
            freshness.require()
            raise NotFound(f"This message has no attempt with the id {attempt[:256]!r}.")
        return exact_json(plain(views_for(request, config).svix_attempt(row)), freshness)

    return routes
