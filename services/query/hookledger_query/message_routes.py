"""The routes that read an app's messages, and where each went."""

from dataclasses import replace
from functools import partial

from fastapi import APIRouter, Response

from hookledger_common.history.history import History
from hookledger_common.history.paging import Page
from hookledger_common.history.rows import message_in
from hookledger_common.history.search import Search
from hookledger_common.history.tables import DELIVERIES, MESSAGES
from hookledger_common.ids import message_of
from hookledger_common.mongo import Document
from hookledger_common.runtime import Runtime
from hookledger_query.config_routes import caught_up
from hookledger_query.filters import SvixFilters, SvixStatusFilter, resolve
from hookledger_query.listing import Listed, Shape, exact_json, plain
from hookledger_query.message_views import (
    SVIX_STATUSES,
    EndpointMessageOut,
    MessageDetail,
    MessageEndpointOut,
    MessageItem,
    message_endpoint,
    message_item,
    progress_of,
    skipped,
)


def router(runtime: Runtime, history: History) -> APIRouter:
    routes = APIRouter(prefix="/app/{app}", tags=["Messages"], dependencies=[caught_up(runtime)])
    config = runtime.config

    @routes.get("/msg", response_model=Page[MessageItem])
    async def list_messages(
        app: str, search: SvixFilters, listing: Listed, with_content: bool = True
    ) -> Response:
        """Includes every message that has been acknowledged."""

        async def show(rows: list[Document]) -> dict[str, Document]:
            return {row["_id"]: message_item(row, with_content=with_content) for row in rows}

        app_id = config.app(app).id
        freshness = await history.model.settle_messages(app_id)
        freshness.require()
        shape = Shape(MessageItem, show, has_payloads=True)
        return await listing.answer(
            history, MESSAGES, replace(search, app=app_id), shape, freshness
        )

    @routes.get("/msg/{msg}", response_model=MessageDetail)
    async def get_message(app: str, msg: str, with_content: bool = True) -> Response:
        app_id = config.app(app).id
        # Even for a message that is there: its payload may just have been expunged.
        freshness = await history.model.settle_messages(app_id)
        row = await history.message(app_id, msg)
        others = [plain(each) for each in skipped(message_in(row), config)]
        item = message_item(row, with_content=with_content)
        return exact_json(item | {"skipped": others}, freshness)

    @routes.get("/msg/{msg}/endpoint", response_model=Page[MessageEndpointOut])
    async def list_message_endpoints(app: str, msg: str, listing: Listed) -> Response:
        """The endpoints that the message made a delivery to."""
        search, freshness = await resolve(Search(app, message=msg), config, history)
        shape = Shape.of(MessageEndpointOut, partial(message_endpoint, config=config))
        return await listing.answer(history, DELIVERIES, search, shape, freshness)

    @routes.get("/endpoint/{endpoint}/msg", response_model=Page[EndpointMessageOut])
    async def list_endpoint_messages(
        app: str,
        endpoint: str,
        search: SvixFilters,
        listing: Listed,
        status: SvixStatusFilter = None,
        with_content: bool = True,
    ) -> Response:
        """The messages that made a delivery to the endpoint."""

        async def show(rows: list[Document]) -> dict[str, Document]:
            messages = await history.messages_of(row["_id"] for row in rows)
            return {
                row["_id"]: message_item(message, with_content=with_content) | progress_of(row)
                for row in rows
                if (message := messages.get(message_of(row["_id"])))
            }

        statuses = [ours for ours, (theirs, _) in SVIX_STATUSES.items() if theirs == status]
        search = replace(
            search, app=app, endpoint=endpoint, statuses=None if status is None else statuses
        )
        search, freshness = await resolve(search, config, history)
        shape = Shape(EndpointMessageOut, show, has_payloads=True)
        return await listing.answer(history, DELIVERIES, search, shape, freshness)

    return routes
