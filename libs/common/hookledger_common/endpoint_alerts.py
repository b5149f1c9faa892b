"""The alerts that a change to endpoints raises. It does no input or output."""

from collections.abc import Iterator
from typing import Any

from hookledger_common.alerts import Alert, message_for, name_of, subject_of
from hookledger_common.changes import Change
from hookledger_common.config import Config
from hookledger_common.entities import OPERATOR, Endpoint
from hookledger_common.events import MessageAccepted
from hookledger_common.ids import time_of

_SUMMARIES = {
    "created": "It gets the matching messages that are published from now on.",
    "updated": "Its settings were saved. The audit trail names those that changed.",
    "deleted": "Its deliveries and their attempts are erased with it.",
    "disabled": "New messages make no delivery to it, and those that were waiting fail.",
    "enabled": "New messages reach it again.",
    "paused": "Its deliveries are held until it is resumed.",
}


def alerts_of(change: Change, config: Config) -> tuple[MessageAccepted, ...]:
    """`config` has not folded the change yet."""
    messages = (
        message_for(config, _alert(what, endpoint, change, config))
        for what, endpoint in _happenings(change, config)
        # Whoever sets up the alerts need not be told so, but must hear that some are being held.
        if endpoint.app != OPERATOR.id or what == "paused"
    )
    return tuple(message for message in messages if message)


def _happenings(change: Change, config: Config) -> Iterator[tuple[str, Endpoint]]:
    yield from (("deleted", each) for each in change.deleted if isinstance(each, Endpoint))
    for after in change.saved:
        if not isinstance(after, Endpoint):
            continue
        if not (before := config.endpoints.get(after.id)):
            yield "created", after
            continue
        just_paused = after.paused and not before.paused
        if not (just_paused and after.paused_because):
            yield "updated", after
        if just_paused:
            yield "paused", after
        if after.disabled != before.disabled:
            yield "disabled" if after.disabled else "enabled", after


def _alert(what: str, endpoint: Endpoint, change: Change, config: Config) -> Alert:
    because = endpoint.paused_because if what == "paused" else None
    extras: dict[str, dict[str, Any]] = {
        "disabled": {"trigger": "manual"},
        "paused": {"trigger": "automatic" if because else "manual", "reason": because},
    }
    return Alert(
        type=f"endpoint.{what}",
        key=f"{change.id} {endpoint.id}",
        at_ms=time_of(change.id),
        title=f"Endpoint {name_of(endpoint)} of {name_of(config.apps[endpoint.app])} was {what}",
        summary=f"{because} {_SUMMARIES[what]}" if because else _SUMMARIES[what],
        data=subject_of(config, endpoint) | extras.get(what, {}),
    )
