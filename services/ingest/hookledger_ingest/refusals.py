"""Turns a refused request into the event that the publish log keeps. It does no input or output."""

import codecs
import re
from dataclasses import dataclass

import msgspec
from aiokafka import ConsumerRecord

from hookledger_common import request_headers
from hookledger_common.api.gate import Refused
from hookledger_common.errors import Conflict, Refusal, Unavailable
from hookledger_common.events import LOGGED_BODY_BYTES, PublishRefused, Via
from hookledger_common.ids import id_for_position
from hookledger_common.names import LABEL, NAME, NameRule

PREFIX = "ref"
_TEXT_LENGTH = 1024
_APP_IN_PATH = re.compile(r"/apps?/([^/]+)", re.IGNORECASE)


class Repeat(Conflict):
    """A request that clashes with an earlier message."""

    def __init__(self, detail: str, message_id: str) -> None:
        super().__init__(detail)
        self.message_id = message_id


@dataclass(frozen=True, slots=True)
class Entry:
    app: str
    """The id or uid that the request named. The event gets the id, if there is such an app."""
    event: PublishRefused


class _Names(msgspec.Struct, rename="camel"):
    """What a request or a CloudEvent says of itself, whatever else is wrong with it."""

    app: object = None
    event_type: object = None
    type: object = None
    context: object = None


_NAMES = msgspec.json.Decoder(_Names)


def of_request(id_: str, refused: Refused, via: Via, index: int | None) -> Entry:
    names, caller = _names_in(refused.body), refused.caller
    app = _APP_IN_PATH.search(refused.path)
    event = msgspec.structs.replace(
        _event(id_, refused.refusal, names.event_type, names.context, refused.body),
        via=via,
        publisher=(caller.key.name if caller.key else caller.name) if caller else None,
        headers=request_headers.allowed(refused.headers),
        path=refused.path[:_TEXT_LENGTH],
        index=index,
    )
    if via is Via.BATCH and index is None and isinstance(refused.refusal, Repeat):
        # It may repeat many messages, and nothing would remove it when one of those is expunged.
        event = msgspec.structs.replace(event, body=None)
    return Entry(app[1] if app else "", event)


def of_record(record: ConsumerRecord, refusal: Refusal) -> Entry:
    """The same event however often the record is read."""
    source, value = f"{record.topic}-{record.partition}", record.value or b""
    headers = request_headers.allowed({n.lower().encode(): v for n, v in record.headers or ()})
    names = _names_in(value)
    if "ce_specversion" in headers:
        names = _Names(headers.get("ce_app"), headers.get("ce_type"))
    id_ = id_for_position(PREFIX, record.timestamp, source, record.offset)
    event = msgspec.structs.replace(
        _event(id_, refusal, names.event_type or names.type, names.context, value),
        via=Via.KAFKA,
        headers=headers,
        position=(record.topic, record.partition, record.offset),
    )
    return Entry(_valid(NAME, names.app) or "", event)


def of_surplus(id_: str, status: int, code: str, count: int) -> Entry:
    cause = "These refusals came faster than the log keeps them, and were only counted."
    return Entry("", PublishRefused(id_, status, code, cause, count=count))


def _event(
    id_: str, refusal: Refusal, event_type: object, context: object, body: bytes | None
) -> PublishRefused:
    named = _valid(NAME, event_type)
    # After a 503 the message may be there all the same, and its payload may then be expunged.
    kept = None if isinstance(refusal, Unavailable) else body
    return PublishRefused(
        id_,
        refusal.status,
        refusal.code,
        str(refusal)[:_TEXT_LENGTH].encode(errors="replace").decode(),
        event_type=named,
        context="default" if named and context is None else _valid(LABEL, context),
        body=kept and kept[:LOGGED_BODY_BYTES],
        truncated=len(kept or b"") > LOGGED_BODY_BYTES,
        repeats=refusal.message_id if isinstance(refusal, Repeat) else None,
    )


def _names_in(body: bytes | None) -> _Names:
    try:
        return _NAMES.decode((body or b"").removeprefix(codecs.BOM_UTF8))
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        return _Names()


def _valid(rule: NameRule, name: object) -> str | None:
    return name.strip() if isinstance(name, str) and rule.shape.fullmatch(name.strip()) else None
