"""The routes that read an app's messages and their attempts."""

from typing import Any

import msgspec
from fastapi import APIRouter, Response

from hookledger_common.api.messages import MessageOut, documented, show_message
from hookledger_common.clock import now_ms
from hookledger_common.mongo import Document
from hookledger_common.read_model import Freshness
from hookledger_common.runtime import Runtime
from hookledger_query.config_routes import caught_up
from hookledger_query.history import History, Selection, as_of, message_in
from hookledger_query.paging import Page, Paged
from hookledger_query.views import SvixAttemptOut, Views


class MessagePage(msgspec.Struct, rename="camel"):
    data: list[MessageOut]
    iterator: str | None
    prev_iterator: str | None
    done: bool


def _exact_json(body: object, freshness: Freshness) -> Response:
    """Encoded by msgspec, so that payloads keep their bytes."""
    return Response(msgspec.json.encode(body), 200, as_of(freshness), "application/json")


def router(runtime: Runtime, history: History) -> APIRouter:
    routes = APIRouter(prefix="/app/{app}", tags=["Messages"], dependencies=[caught_up(runtime)])
    config, views = runtime.config, Views(runtime.config)

    @routes.get("/msg", responses={200: documented(MessagePage)})
    async def list_messages(app: str, paging: Paged, with_content: bool = True) -> Response:
        """Includes every message that has been acknowledged."""

        def show(row: Document) -> MessageOut:
            return show_message(message_in(row), with_content=with_content)

        paging.expect("msg")
        app_id = config.app(app).id
        freshness = await history.model.settle_messages(app_id)
        freshness.require()
        rows = await paging.of_rows(history.model.messages, {"app": app_id})
        return _exact_json(paging.page_of_rows(rows, show), freshness)

    @routes.get("/msg/{msg}", responses={200: documented(MessageOut)})
    async def get_message(app: str, msg: str, with_content: bool = True) -> Response:
        message = await history.message(config.app(app).id, msg)
        return _exact_json(
            show_message(message, with_content=with_content), Freshness(True, now_ms())
        )

    @routes.get("/attempt/msg/{msg}", response_model=Page[SvixAttemptOut])
    async def list_attempts_by_message(
        app: str, msg: str, paging: Paged, response: Response
    ) -> Any:
        paging.expect("atmpt")
        app_id = config.app(app).id
        response.headers.update(as_of(await history.model.settle(app_id)))
        message = await history.message(app_id, msg)
        ids = await history.attempt_ids(Selection(app_id, message=message.id))
        return paging.page_of_rows(await history.attempts(paging.of_ids(ids)), views.svix_attempt)

    return routes
