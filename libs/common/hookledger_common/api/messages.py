"""A message as the API shows it. It is a msgspec type, so that the payload's bytes pass through."""

from datetime import datetime
from typing import Any

import msgspec

from hookledger_common.clock import to_datetime
from hookledger_common.events import MessageAccepted
from hookledger_common.ids import time_of

_NO_CONTENT = msgspec.Raw(b"{}")


class MessageOut(msgspec.Struct, rename="camel", gc=False):
    id: str
    event_type: str
    event_id: str | None
    channels: tuple[str, ...] | None
    tags: tuple[str, ...] | None
    context: str
    timestamp: datetime
    deliver_at: datetime | None
    payload: msgspec.Raw


def show_message(message: MessageAccepted, *, with_content: bool) -> MessageOut:
    return MessageOut(
        message.id,
        message.event_type,
        message.event_id,
        message.channels or None,
        message.tags or None,
        message.context,
        to_datetime(time_of(message.id)),
        None if message.deliver_at_ms is None else to_datetime(message.deliver_at_ms),
        _payload(message) if with_content else _NO_CONTENT,
    )


def _payload(message: MessageAccepted) -> msgspec.Raw:
    if message.content_type is None:
        return msgspec.Raw(message.payload)
    return msgspec.Raw(msgspec.json.encode({"raw": message.payload.decode()}))


def documented(shape: Any) -> dict[str, Any]:
    """An OpenAPI body or response for a msgspec type."""
    return {"content": {"application/json": {"schema": schema_of(shape)}}}


def schema_of(shape: Any) -> Any:
    """With its references written out, so that it can stand anywhere in a document."""
    (schema,), parts = msgspec.json.schema_components([shape], ref_template="{name}")

    def expand(node: Any) -> Any:
        if isinstance(node, dict):
            return (
                expand(parts[node["$ref"]])
                if "$ref" in node
                else {key: expand(value) for key, value in node.items()}
            )
        return [expand(item) for item in node] if isinstance(node, list | tuple) else node

    return expand(schema)
