"""Reads a Kafka record that is a CloudEvent, in structured or in binary mode."""

import base64
from collections.abc import Iterable
from typing import Annotated, Literal

import msgspec

from hookledger_common.errors import Invalid
from hookledger_common.json_text import checked_text
from hookledger_common.settings import Settings
from hookledger_ingest.drafts import (
    MAX_LABELS,
    NO_PAYLOAD,
    Draft,
    MessageIn,
    TransformationsParams,
    decode,
    digest,
    draft,
)

Required = Annotated[str, msgspec.Meta(min_length=1)]


class Attributes(msgspec.Struct):
    specversion: Literal["1.0"]
    id: Annotated[Required, msgspec.Meta(description="With `source`, the idempotency key.")]
    source: Required
    type: Annotated[str, msgspec.Meta(description="The event type.")]
    app: Annotated[str, msgspec.Meta(description="The id or uid of the app.")]
    channels: Annotated[str | None, msgspec.Meta(description="Separated by commas.")] = None
    context: str | None = None


class CloudEvent(Attributes):
    """A CloudEvent in structured mode. Its data is the payload."""

    datacontenttype: str | None = None
    data: msgspec.Raw = msgspec.field(default_factory=lambda: NO_PAYLOAD)
    data_base64: str | None = None


class _Envelope(msgspec.Struct):
    specversion: msgspec.Raw


_EVENT = msgspec.json.Decoder(CloudEvent)
_ENVELOPE = msgspec.json.Decoder(_Envelope)
_TEXT = msgspec.json.Decoder(str)
_JSON = msgspec.json.Decoder(msgspec.Raw)


def is_structured(value: bytes) -> bool:
    """Judged by the value, since many producers leave out the content type."""
    try:
        return b'"specversion"' in value and bool(decode(_ENVELOPE, value))
    except Invalid:
        return False


def from_structured(value: bytes, settings: Settings) -> Draft:
    event = decode(_EVENT, value)
    data = b"" if event.data == NO_PAYLOAD else bytes(event.data)
    if event.data_base64 is not None:
        try:
            data = base64.b64decode(event.data_base64, validate=True)
        except ValueError:
            raise Invalid("This is not Base64.", "body", "data_base64") from None
    elif data.startswith(b'"') and not _is_json(event.datacontenttype):
        data = decode(_TEXT, data).encode()
    return _draft(event, data, event.datacontenttype, settings)


def from_binary(
    headers: Iterable[tuple[str, bytes | None]], value: bytes, settings: Settings
) -> Draft:
    named = {
        name.lower(): checked_text(text).decode()
        for name, text in headers
        if text and name.lower().startswith(("ce_", "content-type"))
    }
    attributes = {name.removeprefix("ce_"): text for name, text in named.items()}
    try:
        event = msgspec.convert(attributes, Attributes)
    except msgspec.ValidationError as error:
        raise Invalid(f"Among the ce_ headers: {str(error)[:512]}", "header") from None
    return _draft(event, value, named.get("content-type"), settings)


def _is_json(content_type: str | None) -> bool:
    media_type = (content_type or "application/json").partition(";")[0].strip().lower()
    return media_type.endswith(("/json", "+json"))


def _draft(event: Attributes, data: bytes, content_type: str | None, settings: Settings) -> Draft:
    channels = event.channels.split(",") if event.channels else None
    if channels and len(channels) > MAX_LABELS:
        raise Invalid(f"Name at most {MAX_LABELS} channels.", "body", "channels")
    fields = MessageIn(event.type, channels=channels, context=event.context)
    unmarked = checked_text(data)
    if content_type and not _is_json(content_type):
        headers = {"content-type": content_type}
        fields.transformations_params = TransformationsParams(data.decode(), headers)
    else:
        # Parsed only as a check: the parser's slice would lose the white space around the value.
        decode(_JSON, unmarked or b"{}")
        fields.payload = msgspec.Raw(unmarked or b"{}")
    key = digest(msgspec.json.encode([event.source, event.id])).hex().encode()
    return draft(event.app.strip(), fields, settings, b"cloudevent\0" + key)
