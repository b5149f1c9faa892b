"""The writes that start from the history: test sends, and expunging payloads and responses."""

from typing import Annotated

import msgspec
from fastapi import APIRouter, Header, Request, Response

from hookledger_common.api.messages import MessageOut, documented, show_message
from hookledger_common.errors import NotFound, Refusal
from hookledger_common.events import PayloadExpunged, ResponseExpunged
from hookledger_common.ids import message_of
from hookledger_common.kafka.writer import Writer
from hookledger_common.runtime import Runtime
from hookledger_ingest.drafts import checked_key, decode, digest
from hookledger_ingest.examples import ExampleIn, example_for
from hookledger_ingest.publisher import Publisher

_EXAMPLE = msgspec.json.Decoder(ExampleIn)


def example_routes(runtime: Runtime, publisher: Publisher) -> APIRouter:
    routes = APIRouter(tags=["Endpoints"])

    @routes.post(
        "/app/{app}/endpoint/{endpoint}/send-example",
        status_code=202,
        responses={202: documented(MessageOut)},
        openapi_extra={"requestBody": documented(ExampleIn)},
    )
    async def send_example(
        app: str,
        endpoint: str,
        request: Request,
        idempotency_key: Annotated[str | None, Header()] = None,
    ) -> Response:
        """Sends one test message to this endpoint alone, even if it is disabled."""
        body = await request.body()
        await runtime.feed.catch_up()
        target = runtime.config.endpoint_in(app, endpoint)
        made = await example_for(runtime, target, decode(_EXAMPLE, body or b"{}"))
        made.caller = request.state.caller
        if key := checked_key((idempotency_key or "").encode()):
            made.key, made.body = b"%b\0example\0%b" % (key, target.id.encode()), digest(body)
        (outcome,) = await publisher.publish([made])
        if isinstance(outcome, Refusal):
            raise outcome
        shown = msgspec.json.encode(show_message(outcome, with_content=True))
        return Response(shown, 202, media_type="application/json")

    return routes


def expunge_routes(runtime: Runtime, writer: Writer) -> APIRouter:
    routes = APIRouter(prefix="/app/{app}/msg/{msg}", tags=["Messages"])
    model, topics = runtime.read_model, runtime.topics

    async def find_message(app: str, ref: str) -> tuple[str, str]:
        await runtime.feed.catch_up()
        app_id = runtime.config.app(app).id
        freshness = await model.settle_messages(app_id)
        query = {"app": app_id, "$or": [{"_id": ref}, {"eventId": ref}]}
        if row := await model.messages.find_one(query, {"_id": 1}):
            return app_id, row["_id"]
        freshness.require()
        raise NotFound(f"This app has no message with the id or eventId {ref[:256]!r}.")

    @routes.delete("/content", status_code=204)
    async def expunge_payload(app: str, msg: str) -> None:
        """Removes the message's payload from the history."""
        app_id, message = await find_message(app, msg)
        partition = topics.deliveries_at(topics.partition_of(app_id))
        writer.post(partition, PayloadExpunged(app_id, message))
        await writer.flush()

    @routes.delete("/attempt/{attempt}/content", status_code=204)
    async def expunge_response(app: str, msg: str, attempt: str) -> None:
        """Removes what the receiver answered from the history."""
        app_id, message = await find_message(app, msg)
        freshness = await model.settle(app_id)
        row = await model.attempts.find_one({"_id": attempt}, {"delivery": 1, "endpoint": 1})
        if not row:
            freshness.require()
        visible = row and row["endpoint"] in runtime.config.endpoints_of(app_id)
        if not (row and visible and message_of(row["delivery"]) == message):
            raise NotFound(f"This message has no attempt with the id {attempt[:256]!r}.")
        partition = topics.attempts_at(topics.partition_of(app_id))
        writer.post(partition, ResponseExpunged(app_id, attempt))
        await writer.flush()

    return routes
