"""Publish requests as the API shows them."""

from datetime import datetime

import msgspec
from pydantic import Field

from hookledger_common import policies, request_headers
from hookledger_common.api.models import Out
from hookledger_common.clock import now_ms, to_datetime
from hookledger_common.events import LOGGED_BODY_BYTES, MessageAccepted, Via
from hookledger_common.history.rows import OPERATOR, has_payload, message_in
from hookledger_common.history.tables import REFUSALS
from hookledger_common.ids import time_of
from hookledger_common.mongo import Document
from hookledger_query.publish_log import ACCEPTED
from hookledger_query.refusal_rows import refusal_in
from hookledger_query.views import EXPIRED


class PositionOut(Out):
    topic: str
    partition: int
    offset: int


class PublishOut(Out):
    id: str = Field(description="The message's id, if the request was accepted.")
    timestamp: datetime
    status_code: int
    code: str | None = None
    cause: str | None = None
    app_id: str | None
    event_type: str | None
    context: str | None
    publisher: str | None
    policy: str | None = None
    endpoint_count: int = 0
    test: bool = False
    via: Via | None
    path: str | None = None
    batch_index: int | None = None
    position: PositionOut | None = None
    count: int = Field(1, description="How many requests the entry stands for.")
    headers: dict[str, str]
    body: str | None
    body_truncated: bool


def show_publish(row: Document, *, whole: bool = False) -> PublishOut:
    """Only with `whole` is an accepted body longer than a refused one."""
    if row["_id"].startswith(REFUSALS.prefix):
        return _refused(row)
    message = message_in(row)
    body = _body(message, has_payload(row, now_ms()))
    shown = body if whole else body[:LOGGED_BODY_BYTES]
    return PublishOut(
        id=message.id,
        timestamp=to_datetime(time_of(message.id)),
        status_code=ACCEPTED,
        app_id=message.app,
        event_type=message.event_type,
        context=message.context,
        publisher=row.get("publisher", OPERATOR) or None,
        policy=None if message.test else message.policy or policies.DEFAULT.name,
        endpoint_count=len(message.endpoints),
        test=message.test,
        via=message.via,
        headers=request_headers.unpack(message.headers),
        body=shown.decode(errors="replace"),
        body_truncated=len(shown) < len(body),
    )


def _refused(row: Document) -> PublishOut:
    refusal = refusal_in(row)
    at = refusal.position
    return PublishOut(
        id=refusal.id,
        timestamp=to_datetime(time_of(refusal.id)),
        status_code=refusal.status_code,
        code=refusal.code,
        cause=refusal.cause,
        app_id=refusal.app,
        event_type=refusal.event_type,
        context=refusal.context,
        publisher=refusal.publisher,
        via=refusal.via,
        path=refusal.path,
        batch_index=refusal.index,
        position=PositionOut(topic=at[0], partition=at[1], offset=at[2]) if at else None,
        count=refusal.count,
        headers=refusal.headers,
        body=None if refusal.body is None else refusal.body.decode(errors="replace"),
        body_truncated=refusal.truncated and refusal.body is not None,
    )


def _body(message: MessageAccepted, with_payload: bool) -> bytes:
    """A request that would make this message. Only the payload's bytes are the original's."""
    deliver_at = message.deliver_at_ms
    fields: Document = {
        "eventType": message.event_type,
        "eventId": message.event_id,
        "channels": message.channels,
        "tags": message.tags,
        "context": message.context != "default" and message.context,
        "deliverAt": deliver_at and to_datetime(deliver_at),
    }
    if with_payload and message.content_type:
        fields["transformationsParams"] = {
            "headers": {"content-type": message.content_type},
            "rawPayload": message.payload.decode(errors="replace"),
        }
    else:
        fields["payload"] = msgspec.Raw(message.payload if with_payload else EXPIRED)
    return msgspec.json.encode({name: value for name, value in fields.items() if value})
