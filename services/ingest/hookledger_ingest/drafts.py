"""Turns what a publisher sent into a checked message. HTTP and Kafka both come through here."""

import hashlib
import re
from dataclasses import dataclass
from datetime import datetime
from typing import Annotated, Any, TypeVar

import msgspec
from pydantic import ValidationError

from hookledger_common.api.access import Caller
from hookledger_common.clock import DAY_MS, now_ms, to_ms
from hookledger_common.errors import Invalid, TooLarge
from hookledger_common.events import Via
from hookledger_common.json_text import checked_text, nests_deeper
from hookledger_common.names import LABEL, NAME, NameRule
from hookledger_common.settings import Settings
from hookledger_ingest.inputs import AppIn

Shape = TypeVar("Shape")
MAX_LABELS = 32
Labels = Annotated[list[str], msgspec.Meta(max_length=MAX_LABELS)]
Period = Annotated[int, msgspec.Meta(ge=1)]
MAX_KEY_BYTES = 256
NO_PAYLOAD = msgspec.Raw(b"null")
_FAULT = re.compile(r"(?P<msg>.*?)(?: - at `\$(?P<path>[^`]*)`)?", re.DOTALL)
_CONTENT_TYPE = re.compile(r"[ -~]{1,256}")


class TransformationsParams(msgspec.Struct, rename="camel"):
    raw_payload: str | None = None
    headers: dict[str, str] | None = None


class MessageIn(msgspec.Struct, rename="camel", forbid_unknown_fields=True, gc=False):
    """A message to publish."""

    event_type: str
    payload: msgspec.Raw = msgspec.field(default_factory=lambda: NO_PAYLOAD)
    event_id: str | None = None
    channels: Labels | None = None
    tags: Labels | None = None
    context: str | None = None
    deliver_at: Annotated[datetime, msgspec.Meta(tz=True)] | None = None
    idempotency_key: str | None = None
    transformations_params: TransformationsParams | None = None
    payload_retention_period: Period | None = None
    payload_retention_hours: Period | None = None
    application: dict[str, Any] | None = None


@dataclass(slots=True)
class Draft:
    """A valid message that is not yet routed."""

    app: str
    """An id or a uid."""
    fields: MessageIn
    payload: bytes
    content_type: str | None
    key: bytes | None = None
    """The idempotency key."""
    body: bytes = b""
    """A digest of what must be the same when that key comes again."""
    id: str | None = None
    caller: Caller | None = None
    """None for a Kafka record."""
    payload_kept_ms: int | None = None
    new_app: AppIn | None = None
    """To create if `app` names none."""
    tested: str | None = None
    """For a test send, the one endpoint that gets it."""
    sample: bool = False
    headers: bytes = b""
    """The request's, packed."""
    via: Via = Via.HTTP


def digest(*parts: bytes) -> bytes:
    return hashlib.sha256(b"\0".join(parts)).digest()[:16]


def decode(decoder: msgspec.json.Decoder[Shape], body: bytes) -> Shape:
    return decode_envelope(decoder, checked_text(body))


def decode_envelope(decoder: msgspec.json.Decoder[Shape], body: bytes) -> Shape:
    """Leaves the text of raw parts unchecked, so that each can be refused by itself."""
    try:
        return decoder.decode(body)
    except RecursionError:
        raise Invalid("The JSON is nested too deeply.", "body") from None
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        fault = _FAULT.fullmatch(str(error))
        assert fault
        raise Invalid(
            fault["msg"][:512], "body", *re.findall(r"\w+", fault["path"] or "")
        ) from None


def checked_key(key: bytes) -> bytes:
    if len(key) > MAX_KEY_BYTES:
        raise Invalid(f"Use at most {MAX_KEY_BYTES} bytes.", "header", "idempotency-key")
    return key.strip()


def draft(app: str, fields: MessageIn, settings: Settings, key: bytes = b"") -> Draft:
    """Raises a `Refusal` that names the field. A key in `fields` goes before `key`."""
    _clean_names(fields)
    days = settings.retention_days
    if fields.deliver_at and not 0 <= to_ms(fields.deliver_at) <= now_ms() + days * DAY_MS:
        limit = f"Choose a time since 1970, and within the {days:g} days that messages are kept."
        raise Invalid(limit, "body", "deliverAt")
    made = Draft(app, fields, *_payload(fields, settings))
    if fields.payload_retention_period or fields.payload_retention_hours:
        made.payload_kept_ms = _payload_kept_ms(fields, settings)
    if fields.application is not None:
        made.new_app = _new_app(fields.application)
    if fields.idempotency_key:
        key, fields.idempotency_key = fields.idempotency_key.encode(), None
    if key and (key := checked_key(key)):
        made.key, made.body = key, digest(msgspec.json.encode(fields))
    return made


def _payload_kept_ms(fields: MessageIn, settings: Settings) -> int | None:
    """The shorter of the two, since some SDKs send a default period beside the hours."""
    asked = (24 * (fields.payload_retention_period or 0), fields.payload_retention_hours)
    hours = min(each for each in asked if each)
    return hours * DAY_MS // 24 if hours < 24 * settings.retention_days else None


def _new_app(application: dict[str, Any]) -> AppIn:
    try:
        return AppIn.model_validate(application)
    except ValidationError as error:
        fault = error.errors()[0]
        advice = fault["msg"].removeprefix("Value error, ")
        raise Invalid(advice, "body", "application", *fault["loc"]) from None


def _clean_names(fields: MessageIn) -> None:
    fields.event_type = _clean(NAME, fields.event_type, "eventType")
    if fields.event_id is not None:
        fields.event_id = _clean(NAME, fields.event_id, "eventId")
    if fields.context is not None:
        fields.context = _clean(LABEL, fields.context, "context")
    if fields.channels:
        fields.channels = [_clean(LABEL, channel, "channels") for channel in fields.channels]
    if fields.tags:
        fields.tags = [_clean(LABEL, tag, "tags") for tag in fields.tags]


def _clean(rule: NameRule, text: str, field: str) -> str:
    try:
        return rule.clean(text)
    except ValueError as error:
        raise Invalid(str(error), "body", field) from None


def _payload(fields: MessageIn, settings: Settings) -> tuple[bytes, str | None]:
    params = fields.transformations_params
    if params and params.raw_payload is not None:
        payload, content_type = params.raw_payload.encode(), _content_type(params.headers or {})
    else:
        payload, content_type = bytes(fields.payload), None
        if payload == b"null":
            raise Invalid("Give the JSON to deliver.", "body", "payload")
    if len(payload) > (limit := settings.max_payload_bytes):
        raise TooLarge(f"The payload is {len(payload)} bytes, over the limit of {limit}.")
    if content_type is None and nests_deeper(payload, settings.max_json_depth):
        raise Invalid(f"JSON may nest at most {settings.max_json_depth} deep.", "body", "payload")
    return payload, content_type


def _content_type(headers: dict[str, str]) -> str:
    named = {name.lower(): value.strip() for name, value in headers.items()}
    content_type = named.pop("content-type", "application/json")
    if named or not _CONTENT_TYPE.fullmatch(content_type):
        advice = "Only content-type can be set here, as one line of ASCII."
        raise Invalid(advice, "body", "transformationsParams", "headers")
    return content_type
