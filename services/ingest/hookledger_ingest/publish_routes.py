"""`POST A/msg` and `POST A/msg/batch`, as one plain ASGI route."""

import codecs
import re
from typing import Annotated, Any
from urllib.parse import parse_qsl

import msgspec
from fastapi import APIRouter, Header

from hookledger_common import request_headers
from hookledger_common.api.gate import PREFIX, Call, FastRoute, Refused
from hookledger_common.api.messages import MessageOut, documented, show_message
from hookledger_common.errors import Refusal, TooLarge, Unavailable
from hookledger_common.events import Via
from hookledger_common.runtime import Runtime
from hookledger_ingest.drafts import (
    Draft,
    MessageIn,
    checked_key,
    decode,
    decode_envelope,
    digest,
    draft,
)
from hookledger_ingest.publisher import KeyReused, Outcome, Publisher
from hookledger_ingest.refusal_log import RefusalLog

ENVELOPE_BYTES = 64 * 1024


class _RawBatch(msgspec.Struct, forbid_unknown_fields=True):
    messages: list[msgspec.Raw]


class BatchIn(msgspec.Struct):
    messages: list[MessageIn]


class BatchItemOut(msgspec.Struct, omit_defaults=True):
    """The message's id, or why it was refused."""

    id: str | None = None
    code: str | None = None
    detail: Any = None


class BatchOut(msgspec.Struct):
    data: list[BatchItemOut]


_MESSAGE = msgspec.json.Decoder(MessageIn)
_BATCH = msgspec.json.Decoder(_RawBatch)


class PublishRoutes:
    def __init__(self, runtime: Runtime, publisher: Publisher, refusals: RefusalLog) -> None:
        self._runtime = runtime
        self._settings = runtime.settings
        self._publisher = publisher
        self._refusals = refusals
        path = re.compile(rf"{PREFIX}/app/([^/]+)/msg(/batch)?")
        self.fast = FastRoute(path, self._handle, self._refused)

    def _refused(self, refused: Refused) -> None:
        self._refusals.note(refused, Via.BATCH if refused.path.endswith("/batch") else Via.HTTP)

    async def _handle(self, call: Call, path: re.Match[str]) -> tuple[int, bytes]:
        key = call.headers.get(b"idempotency-key", b"")
        answer = await (
            self._batch(call, path, key) if path[2] else self._single(call, path[1], key)
        )
        return 202, msgspec.json.encode(answer)

    async def _single(self, call: Call, app: str, key: bytes) -> msgspec.Struct:
        # Escapes can make a raw payload's JSON several times its size.
        body = await call.body(6 * self._settings.max_payload_bytes + ENVELOPE_BYTES)
        message = draft(app, decode(_MESSAGE, body), self._settings, key)
        message.caller, message.headers = call.caller, request_headers.pack(call.headers)
        if message.new_app:
            await self._publisher.create_app(message)
        (outcome,) = await self._publisher.publish([message])
        if isinstance(outcome, Refusal):
            raise outcome
        return show_message(outcome, with_content=_wants_content(call.query))

    async def _batch(self, call: Call, path: re.Match[str], key: bytes) -> msgspec.Struct:
        app, headers = path[1], request_headers.pack(call.headers)
        body = await call.body(self._settings.max_batch_bytes)
        messages = decode_envelope(_BATCH, body.removeprefix(codecs.BOM_UTF8)).messages
        if len(messages) > (limit := self._settings.max_batch_messages):
            raise TooLarge(f"The batch has {len(messages)} messages, over the limit of {limit}.")
        parsed = [self._parse(call, app, headers, bytes(message)) for message in messages]
        if not self._runtime.config.find_app(app):
            await self._runtime.feed.catch_up()
            for each in [p for p in parsed if isinstance(p, Draft) and p.new_app][:1]:
                await self._publisher.create_app(each)
            self._runtime.config.app(app)
        outcomes = await self._publish_batch(parsed, checked_key(key), body)
        for index, outcome in enumerate(outcomes):
            if isinstance(outcome, Refusal):
                text = bytes(messages[index])
                refused = Refused(outcome, path[0], call.headers, call.caller, text)
                self._refusals.note(refused, Via.BATCH, index)
        return BatchOut([_show(outcome) for outcome in outcomes])

    def _parse(self, call: Call, app: str, headers: bytes, message: bytes) -> Draft | Refusal:
        try:
            made = draft(app, decode(_MESSAGE, message), self._settings)
        except Refusal as refusal:
            return refusal
        made.caller, made.headers, made.via = call.caller, headers, Via.BATCH
        return made

    async def _publish_batch(
        self, parsed: list[Draft | Refusal], key: bytes, body: bytes
    ) -> list[Outcome]:
        unkeyed = [each for each in parsed if isinstance(each, Draft) and each.key is None]
        if not key or not unkeyed:
            return await self._publisher.publish_valid(parsed)
        whole = digest(body)
        for number, each in enumerate(unkeyed):
            each.key, each.body = b"%b\0batch\0%d" % (key, number), whole
        # One goes ahead alone, so that nothing of another body under the same key is accepted.
        (first,) = await self._publisher.publish(unkeyed[:1])
        if isinstance(first, KeyReused | Unavailable):
            raise first
        rest = iter(await self._publisher.publish_valid([p for p in parsed if p is not unkeyed[0]]))
        return [first if each is unkeyed[0] else next(rest) for each in parsed]


def _show(outcome: Outcome) -> BatchItemOut:
    if isinstance(outcome, Refusal):
        return BatchItemOut(**outcome.body())
    return BatchItemOut(outcome.id)


def _wants_content(query: bytes) -> bool:
    if query == b"with_content=false":
        return False
    return not query or dict(parse_qsl(query.lower())).get(b"with_content") not in (b"false", b"0")


def documentation() -> APIRouter:
    """Describes the fast route in the OpenAPI document. The gate never lets a request get here."""
    routes = APIRouter(tags=["Messages"])

    def described(request: Any, response: Any) -> dict[str, Any]:
        return {
            "status_code": 202,
            "responses": {202: documented(response)},
            "openapi_extra": {"requestBody": documented(request) | {"required": True}},
        }

    @routes.post("/app/{app}/msg", **described(MessageIn, MessageOut))
    def publish(
        app: str,
        with_content: bool = True,
        idempotency_key: Annotated[str | None, Header()] = None,
    ) -> None:
        """Accepts a message. The 202 is sent once Kafka has it."""

    @routes.post("/app/{app}/msg/batch", **described(BatchIn, BatchOut))
    def publish_batch(app: str, idempotency_key: Annotated[str | None, Header()] = None) -> None:
        """Accepts many messages. One that is refused does not affect the others."""

    return routes
