"""How events become MongoDB rows. It does no input or output.

A field is left out of a row when it has its usual value, since every byte is written for every
delivery.
"""

from hookledger_common.events import (
    AttemptAbandoned,
    AttemptFinished,
    AttemptStarted,
    MessageAccepted,
)
from hookledger_common.ids import delivery_id
from hookledger_common.mongo import Document

Step = AttemptStarted | AttemptAbandoned | AttemptFinished
"""The events that change a delivery's row."""

PENDING, SUCCESS, FAILED = STATUSES = ("pending", "success", "failed")


def message_row(message: MessageAccepted, event: bytes) -> Document:
    """The event is kept whole, so that no payload or name ever has to be valid BSON."""
    row = {"_id": message.id, "app": message.app, "type": message.event_type, "event": event}
    return _with_labels(row, message, eventId=message.event_id, tags=message.tags)


def delivery_rows(message: MessageAccepted) -> list[Document]:
    shared = _with_labels(
        {
            "app": message.app,
            "type": message.event_type,
            "routed": message.routed_at,
            "status": PENDING,
            "position": 0,
        },
        message,
        test=message.test,
        next=message.deliver_at_ms,
    )
    return [
        {"_id": delivery_id(message.id, endpoint), "endpoint": endpoint, **shared}
        for endpoint in message.endpoints
    ]


def attempt_row(outcome: AttemptFinished) -> Document:
    row = {
        "_id": outcome.id,
        "delivery": outcome.delivery,
        "app": outcome.app,
        "endpoint": outcome.endpoint,
        "type": outcome.event_type,
        "routed": outcome.routed_at,
        "number": outcome.number,
        "trigger": str(outcome.trigger),
        "code": outcome.status_code,
        "ms": outcome.duration_ms,
        "hash": outcome.payload_hash,
        "headers": outcome.headers,
        "body": outcome.body,
    }
    if outcome.reason:
        row |= {"reason": str(outcome.reason), "error": outcome.error}
        row["retrying"] = outcome.handover is not None
    return row


def advance(row: Document, step: Step, position: int) -> None:
    """Applies a step to a delivery's row, unless the row has had it."""
    if position <= row["position"]:
        return
    row["position"] = position
    if isinstance(step, AttemptStarted):
        if step.id not in row.get("attempts", ()):
            row["running"] = sorted({*row.get("running", ()), step.id})
        return
    ended = step.interrupts or step.id if isinstance(step, AttemptFinished) else step.id
    if running := [start for start in row.pop("running", ()) if start != ended]:
        row["running"] = running
    if isinstance(step, AttemptFinished) and step.id not in row.setdefault("attempts", []):
        row["attempts"].append(step.id)
        if row["status"] != SUCCESS:
            _conclude(row, step)


def _conclude(row: Document, outcome: AttemptFinished) -> None:
    row["code"], row["ms"] = outcome.status_code, outcome.duration_ms
    row["max"], row["routed"] = outcome.max_attempts, outcome.routed_at
    row.pop("next", None)
    if outcome.reason is None:
        row["status"] = SUCCESS
        row.pop("reason", None)
        return
    row["status"], row["reason"] = PENDING if outcome.handover else FAILED, str(outcome.reason)
    if outcome.handover:
        row["next"] = outcome.handover.due_ms


def _with_labels(row: Document, message: MessageAccepted, **others: object) -> Document:
    if message.channels:
        row["channels"] = list(message.channels)
    if message.context != "default":
        row["context"] = message.context
    for name, value in others.items():
        if value:
            row[name] = list(value) if isinstance(value, tuple) else value
    return row
