"""Chooses what a test send carries."""

import json
from typing import Annotated, Any

import msgspec

from hookledger_common.clock import now_ms
from hookledger_common.config import Config
from hookledger_common.entities import Endpoint
from hookledger_common.errors import Invalid
from hookledger_common.events import MessageAccepted
from hookledger_common.ids import time_of
from hookledger_common.routing import takes_type
from hookledger_common.runtime import Runtime
from hookledger_ingest.drafts import NO_PAYLOAD, Draft, MessageIn, TransformationsParams, draft

_SEARCHED = 10_000
"""How many of the app's newest messages are searched, since no index holds their channels."""
_MESSAGE = msgspec.msgpack.Decoder(MessageAccepted)
_SAMPLE = {"title": "Test message", "summary": "Hookledger sent this sample to test the endpoint."}


class ExampleIn(msgspec.Struct, rename="camel", forbid_unknown_fields=True):
    event_type: str | None = None
    example_index: Annotated[int, msgspec.Meta(ge=0)] | None = None
    payload: msgspec.Raw = msgspec.field(default_factory=lambda: NO_PAYLOAD)


async def example_for(runtime: Runtime, endpoint: Endpoint, asked: ExampleIn) -> Draft:
    config = runtime.config
    connections = sorted(endpoint.connections or (), key=lambda each: not each.enabled)
    channels = [name for each in connections for name in config.channels_of(endpoint.app, each)]
    event_type = asked.event_type and asked.event_type.strip()
    real = None
    on = [name for c in connections if c.enabled for name in config.channels_of(endpoint.app, c)]
    if on and asked.example_index is None and asked.payload == NO_PAYLOAD:
        real = await _newest(runtime, endpoint, on, event_type)
    if real:
        fields = _copy_of(real)
    else:
        event_type = event_type or _usual_type(endpoint)
        payload = asked.payload
        if payload == NO_PAYLOAD:
            payload = _made_up(config, event_type, asked.example_index or 0)
        fields = MessageIn(event_type, payload, channels=channels[:1], context=endpoint.contexts[0])
    made = draft(endpoint.app, fields, runtime.settings)
    made.tested, made.sample = endpoint.id, real is None
    if real and real.payload_kept_ms:
        made.payload_kept_ms = max(time_of(real.id) + real.payload_kept_ms - now_ms(), 1)
    return made


async def _newest(
    runtime: Runtime, endpoint: Endpoint, channels: list[str], event_type: str | None
) -> MessageAccepted | None:
    """Only one that routing would give this endpoint, so that a test discloses nothing more."""
    model = runtime.read_model
    (await model.settle(endpoint.app)).require()
    wanted: dict[str, Any] = {
        "channels": {"$in": channels},
        "context": {"$in": [None if each == "default" else each for each in endpoint.contexts]},
        "expunged": {"$exists": False},
    }
    if event_type:
        wanted["type"] = event_type
    newest: list[dict[str, Any]] = [
        {"$match": {"app": endpoint.app}},
        {"$sort": {"_id": -1}},
        {"$limit": _SEARCHED},
    ]
    rows = model.messages.aggregate([*newest, {"$match": wanted}], batchSize=16, maxTimeMS=10_000)
    try:
        async for row in rows:
            message = _MESSAGE.decode(row["event"])
            kept_ms = message.payload_kept_ms
            expired = kept_ms is not None and time_of(message.id) + kept_ms <= now_ms()
            embargoed = (message.deliver_at_ms or 0) > now_ms()
            if takes_type(endpoint, message.event_type) and not (
                message.test or expired or embargoed
            ):
                return message
    finally:
        await rows.close()
    return None


def _copy_of(message: MessageAccepted) -> MessageIn:
    fields = MessageIn(message.event_type, channels=list(message.channels), context=message.context)
    if message.content_type is None:
        fields.payload = msgspec.Raw(message.payload)
    else:
        headers = {"content-type": message.content_type}
        fields.transformations_params = TransformationsParams(message.payload.decode(), headers)
    return fields


def _usual_type(endpoint: Endpoint) -> str:
    return endpoint.event_types[0].replace("*", "test") if endpoint.event_types else "test"


def _made_up(config: Config, event_type: str, index: int) -> msgspec.Raw:
    """An example from the newest version of the type's schema, or else the sample."""
    described = config.event_types.get(event_type)
    schemas = json.loads(described.schemas) if described and described.schemas else {}
    schema = schemas[max(schemas, key=lambda version: (len(version), version))] if schemas else {}
    examples = schema.get("examples")
    if not (examples and isinstance(examples, list)):
        examples, index = [schema.get("example")], 0
    if index >= len(examples):
        raise Invalid(f"Choose from 0 to {len(examples) - 1}.", "body", "exampleIndex")
    return msgspec.Raw(msgspec.json.encode(_SAMPLE if examples[index] is None else examples[index]))
