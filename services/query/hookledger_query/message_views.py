"""Messages as the API shows them, and why an endpoint did not get one."""

from datetime import datetime
from typing import Any, Literal

import msgspec
from pydantic.alias_generators import to_camel

from hookledger_common.api.messages import show_message
from hookledger_common.api.models import EndpointOut, Out, masked_url, name_of
from hookledger_common.clock import now_ms, to_datetime
from hookledger_common.config import Config
from hookledger_common.entities import Endpoint
from hookledger_common.events import MessageAccepted
from hookledger_common.history.rows import FAILED, PENDING, SUCCESS, has_payload, message_in
from hookledger_common.ids import time_of
from hookledger_common.mongo import Document
from hookledger_common.routing import takes_type
from hookledger_query.views import EXPIRED

SVIX_STATUSES = {SUCCESS: (0, "success"), PENDING: (1, "pending"), FAILED: (2, "fail")}
Why = Literal[
    "created_later", "test", "switched_off", "event_type", "context", "channel", "changed"
]
_EXPLANATIONS: dict[Why, str] = {
    "created_later": "The endpoint was created after the message.",
    "test": "The message was a test send to another endpoint.",
    "switched_off": "The endpoint, or its connection to the channel, was switched off.",
    "event_type": "The endpoint does not take this event type.",
    "context": "The endpoint does not take this context.",
    "channel": "The endpoint is connected to none of the message's channels.",
    "changed": "The endpoint did not match then. Its settings have changed since.",
}


class MessageItem(Out):
    """Describes an item. `message_item` makes it, since a payload cannot pass through Pydantic."""

    id: str
    event_type: str
    event_id: str | None
    channels: list[str] | None
    tags: list[str] | None
    context: str
    timestamp: datetime
    deliver_at: datetime | None
    payload: Any


class Skipped(Out):
    endpoint_id: str
    endpoint_name: str
    reason: Why
    detail: str


class MessageDetail(MessageItem):
    skipped: list[Skipped]
    """The app's endpoints that the message made no delivery to."""


class _Progress(Out):
    status: Literal[0, 1, 2]
    status_text: Literal["success", "pending", "fail"]
    next_attempt: datetime | None
    delivery_id: str


class EndpointMessageOut(_Progress, MessageItem):
    pass


class MessageEndpointOut(_Progress):
    id: str
    uid: str | None
    name: str
    kind: str
    url: str
    description: str
    disabled: bool
    event_types: list[str] | None
    filter_types: list[str] | None
    channels: list[str] | None
    throttle_rate: int | None
    rate_limit: int | None
    version: int
    created_at: datetime
    updated_at: datetime


def message_item(row: Document, *, with_content: bool) -> Document:
    gone = not has_payload(row, now_ms())
    shown = show_message(message_in(row), with_content=with_content and not gone)
    if with_content and gone:
        shown.payload = msgspec.Raw(EXPIRED)
    return {to_camel(name): value for name, value in msgspec.structs.asdict(shown).items()}


def progress_of(delivery: Document) -> Document:
    status, text = SVIX_STATUSES[delivery["status"]]
    due = to_datetime(delivery["next"]) if "next" in delivery else None
    return {"status": status, "statusText": text, "nextAttempt": due, "deliveryId": delivery["_id"]}


def message_endpoint(delivery: Document, config: Config) -> MessageEndpointOut:
    endpoint = config.endpoints[delivery["endpoint"]]
    fields = dict(EndpointOut.of(endpoint)) | {
        "url": masked_url(endpoint),
        "filter_types": endpoint.event_types,
        "throttle_rate": endpoint.throttle_rate,
        "rate_limit": endpoint.throttle_rate,
        "version": 1,
    }
    return MessageEndpointOut.model_validate(fields | progress_of(delivery))


def skipped(message: MessageAccepted, config: Config) -> list[Skipped]:
    served = set(message.endpoints)
    others = [each for each in config.endpoints_of(message.app).values() if each.id not in served]
    return [
        Skipped(
            endpoint_id=each.id, endpoint_name=name_of(each), reason=why, detail=_EXPLANATIONS[why]
        )
        for each in others
        for why in [_why_not(message, each, config)]
    ]


def _why_not(message: MessageAccepted, endpoint: Endpoint, config: Config) -> Why:
    """What the message did not record is judged by the endpoint's settings as they are now."""
    if endpoint.id in message.switched_off:
        return "switched_off"
    if time_of(endpoint.id) > time_of(message.id):
        return "created_later"
    if message.test:
        return "test"
    if not takes_type(endpoint, message.event_type):
        return "event_type"
    if message.context not in endpoint.contexts:
        return "context"
    if endpoint.connections is not None and not config.connections_for(endpoint, message.channels):
        return "channel"
    return "changed"
