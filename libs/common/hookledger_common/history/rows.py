"""How events become MongoDB rows. It does no input or output.

A field is left out of a row when it has its usual value, since every byte is written for every
delivery.
"""

import msgspec

from hookledger_common.events import (
    AttemptAbandoned,
    AttemptFinished,
    AttemptStarted,
    MessageAccepted,
    RetryRequested,
    Via,
)
from hookledger_common.history.durations import UNTIMED, step_of
from hookledger_common.history.series import series_of
from hookledger_common.ids import delivery_id, time_of
from hookledger_common.kafka.records import encode
from hookledger_common.mongo import Document
from hookledger_common.reasons import Reason

Step = AttemptStarted | AttemptAbandoned | AttemptFinished | RetryRequested
"""The events that change a delivery's row."""

PENDING, SUCCESS, FAILED = STATUSES = ("pending", "success", "failed")
DELIVERED, RETRYING = "delivered", "retrying"
OPERATOR, NOBODY = "operator", ""
"""The publishers that are no key: the operator's token, and whoever wrote to Kafka."""
_MESSAGE = msgspec.msgpack.Decoder(MessageAccepted)


def message_row(message: MessageAccepted, offset: int) -> Document:
    """The event is kept whole, so that no payload or name ever has to be valid BSON.

    `offset` is that of the `deliveries` record that holds it.
    """
    publisher = NOBODY if message.via is Via.KAFKA else message.publisher
    labels = (message.event_type, message.channels, message.context, publisher, message.endpoints)
    row = {
        "_id": message.id,
        "app": message.app,
        "type": message.event_type,
        "series": series_of(message.app, *labels),
        "endpoints": list(message.endpoints),
        "offset": offset,
        "event": encode(message),
    }
    if publisher is not None:
        row["publisher"] = publisher
    if message.payload_kept_ms is not None:
        row["payloadUntil"] = time_of(message.id) + message.payload_kept_ms
    return _with_labels(row, message, eventId=message.event_id)


def message_in(row: Document) -> MessageAccepted:
    return _MESSAGE.decode(row["event"])


def has_payload(row: Document, at_ms: int) -> bool:
    return "expunged" not in row and at_ms < row.get("payloadUntil", at_ms + 1)


def without_payload(row: Document) -> Document:
    event = encode(msgspec.structs.replace(message_in(row), payload=b""))
    return {k: v for k, v in row.items() if k != "payloadUntil"} | {
        "event": event,
        "expunged": True,
    }


def delivery_rows(message: MessageAccepted) -> list[Document]:
    app, labels = message.app, (message.event_type, message.channels, message.context)
    shared = _with_labels(
        {
            "app": app,
            "type": message.event_type,
            "routed": message.routed_at,
            "status": PENDING,
            "position": 0,
        },
        message,
        test=message.test,
        sample=message.sample,
        next=message.deliver_at_ms,
    )
    return [
        {
            "_id": delivery_id(message.id, endpoint),
            "endpoint": endpoint,
            "series": series_of(app, endpoint, *labels),
            **shared,
        }
        for endpoint in message.endpoints
    ]


def attempt_row(outcome: AttemptFinished, delivery: Document) -> Document:
    """It takes the delivery's labels, so that attempts can be filtered and erased alike."""
    reason, trigger, code = outcome.reason, str(outcome.trigger), outcome.status_code
    status = (RETRYING if outcome.handover else FAILED) if reason else DELIVERED
    step = step_of(outcome.duration_ms) if code or reason is Reason.TIMED_OUT else UNTIMED
    row = {
        "_id": outcome.id,
        "delivery": outcome.delivery,
        "app": outcome.app,
        "endpoint": outcome.endpoint,
        "type": outcome.event_type,
        "series": series_of(outcome.app, int(delivery["series"]), status, reason, trigger, code),
        "routed": outcome.routed_at,
        "number": outcome.number,
        "trigger": trigger,
        "status": status,
        "code": code,
        "ms": outcome.duration_ms,
        "timing": series_of(outcome.app, outcome.endpoint) | step,
        "hash": outcome.payload_hash,
        "headers": outcome.headers,
        "body": outcome.body,
    }
    for name in ("channels", "context", "tags"):
        if name in delivery:
            row[name] = delivery[name]
    if reason:
        row |= {"reason": str(reason), "error": outcome.error}
    return row


def advance(row: Document, step: Step, position: int) -> None:
    """Applies a step to a delivery's row, unless the row has had it."""
    if position <= row["position"]:
        return
    row["position"] = position
    if isinstance(step, RetryRequested):
        _ask_again(row, step)
        return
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


def missing_row(message: Document, request: RetryRequested) -> Document:
    """For a delivery that a replay makes."""
    work = request.work
    late = msgspec.structs.replace(
        message_in(message), endpoints=(work.endpoint,), routed_at=work.routed_at
    )
    return delivery_rows(late)[0]


def _ask_again(row: Document, request: RetryRequested) -> None:
    """As in the scheduler, only the first request for an attempt counts."""
    made = request.work.attempts
    if request.found == "waiting":
        if row["status"] != PENDING or len(row.get("attempts", ())) != made:
            return
    elif row.get("asked", -1) >= made:
        return
    else:
        row["asked"] = made
    row["routed"] = max(row["routed"], request.work.routed_at)
    if row["status"] != SUCCESS:
        row["status"], row["next"] = PENDING, request.at_ms
    if request.found == "ended":
        row["max"] = made + 1


def _conclude(row: Document, outcome: AttemptFinished) -> None:
    row["code"], row["ms"] = outcome.status_code, outcome.duration_ms
    row["max"], row["routed"] = outcome.max_attempts, outcome.routed_at
    row.pop("next", None)
    if outcome.reason is None:
        row["status"] = SUCCESS
        row.pop("reason", None)
        return
    row["status"] = PENDING if outcome.handover else FAILED
    # That reason is what keeps the row past its retention, so a replay that fails leaves it.
    if row.get("reason") != Reason.EXPIRED:
        row["reason"] = str(outcome.reason)
    if outcome.handover:
        row["next"] = outcome.handover.due_ms


def _with_labels(row: Document, message: MessageAccepted, **others: object) -> Document:
    if message.channels:
        row["channels"] = list(message.channels)
    if message.context != "default":
        row["context"] = message.context
    if message.tags:
        row["tags"] = list(message.tags)
    for name, value in others.items():
        if value:
            row[name] = value
    return row
