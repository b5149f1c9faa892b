"""Operational alerts. Each is a message of the built-in operator app."""

from dataclasses import dataclass
from typing import Any

import msgspec

from hookledger_common.config import Config
from hookledger_common.entities import OPERATOR, App, Endpoint
from hookledger_common.events import MessageAccepted
from hookledger_common.ids import id_for_key
from hookledger_common.kafka.writer import Writer
from hookledger_common.routing import Routed, scan
from hookledger_common.runtime import Runtime

PUBLISHER = "hookledger"


@dataclass(frozen=True)
class Alert:
    """Nothing in it may be a secret, and a receiver's URL can be one.

    `type`, `key` and `at_ms` make the message's id. Take them from the fact that is announced
    and not from the clock, so that an alert that is repeated after a crash has the same id.
    """

    type: str
    key: str
    at_ms: int
    """About now: the message's retention counts from it."""
    title: str
    summary: str
    data: dict[str, Any]


def post_alert(runtime: Runtime, writer: Writer, alert: Alert) -> bool:
    """False, with nothing appended, if no endpoint wants it.

    It is durable after `writer.flush()`. Await that before recording that it was raised.
    """
    if message := message_for(runtime.config, alert):
        post_message(runtime, writer, message)
    return message is not None


def post_message(runtime: Runtime, writer: Writer, message: MessageAccepted) -> None:
    writer.post(runtime.topics.deliveries_at(runtime.topics.partition_of(OPERATOR.id)), message)


def is_wanted(config: Config, event_type: str) -> bool:
    return bool(_route(config, event_type)[0])


def message_for(config: Config, alert: Alert) -> MessageAccepted | None:
    on, off = _route(config, alert.type)
    if not on:
        return None
    body = {"type": alert.type, "data": alert.data, "title": alert.title, "summary": alert.summary}
    return MessageAccepted(
        id_for_key("msg", alert.at_ms, f"{alert.type} {alert.key}"),
        OPERATOR.id,
        alert.type,
        msgspec.json.encode(body),
        on,
        config.offset,
        switched_off=off,
        publisher=PUBLISHER,
    )


def subject_of(config: Config, endpoint: Endpoint) -> dict[str, Any]:
    """The fields of `data` that say which endpoint an alert is about."""
    return {
        "appId": endpoint.app,
        "appUid": config.apps[endpoint.app].uid,
        "endpointId": endpoint.id,
        "endpointUid": endpoint.uid,
    }


def name_of(entity: App | Endpoint) -> str:
    return entity.name or entity.uid or entity.id


def _route(config: Config, event_type: str) -> Routed:
    return scan(config, config.endpoints_of(OPERATOR.id).values(), event_type, "default", ())
