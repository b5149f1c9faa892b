"""The facts in the `deliveries` and `attempts` topics.

A Kafka record is a MessagePack array of events. An event is an array too: its type and version,
then its fields in order. Stored records outlive the code, so a field may only be added at the
end, with a default. Any other change is a new version, and the old one stays readable.
"""

from enum import StrEnum
from typing import Literal

import msgspec

from hookledger_common.reasons import Reason

INLINE_BYTES = 8 * 1024


class Trigger(StrEnum):
    INITIAL = "initial"
    POLICY = "policy"
    MANUAL = "manual"


class Via(StrEnum):
    """How a publish request came."""

    HTTP = "http"
    BATCH = "batch"
    KAFKA = "kafka"


LOGGED_BODY_BYTES = 4096


class Stored(msgspec.Struct, array_like=True, omit_defaults=True, frozen=True, gc=False):
    pass


class PayloadAt(Stored, frozen=True):
    """A payload too large to copy, named by the `deliveries` record that holds it."""

    offset: int
    size: int


class Work(Stored, frozen=True):
    """All that the next attempt at a delivery needs, so that sending reads no database."""

    app: str
    endpoint: str
    message: str
    event_type: str
    payload: bytes | PayloadAt
    routed_at: int
    """The config offset at which to read the endpoint's URL."""
    content_type: str | None = None
    channels: tuple[str, ...] = ()
    test: bool = False
    trigger: Trigger = Trigger.INITIAL
    attempts: int = 0
    failures: int = 0
    """The attempts that count against the policy."""
    interruptions: int = 0
    fresh_connection: bool = False


class Handover(Stored, frozen=True):
    """Work for the scheduler to hold until `due_ms`."""

    due_ms: int
    work: Work


class MessageAccepted(Stored, tag="message.accepted/1", frozen=True):
    id: str
    app: str
    event_type: str
    payload: bytes
    endpoints: tuple[str, ...]
    routed_at: int
    idempotency: bytes | None = None
    """Digests of the idempotency key and of the body, from which the claims can be rebuilt."""
    event_id: str | None = None
    channels: tuple[str, ...] = ()
    tags: tuple[str, ...] = ()
    context: str = "default"
    content_type: str | None = None
    """Set for a raw payload, which need not be JSON."""
    deliver_at_ms: int | None = None
    test: bool = False
    sample: bool = False
    """A test send whose payload was made up."""
    switched_off: tuple[str, ...] = ()
    """The endpoints that would have matched, had they and their connections been on."""
    publisher: str | None = None
    """The name of the key that published it. None for the operator's token."""
    payload_kept_ms: int | None = None
    """Set when the publisher asked for less than the retention."""
    headers: bytes = b""
    """The request's, as `request_headers.pack` gives them."""
    policy: str | None = None
    """The one that the app named then."""
    via: Via = Via.HTTP

    def work_for(self, endpoint: str) -> Work:
        return Work(
            self.app,
            endpoint,
            self.id,
            self.event_type,
            self.payload,
            self.routed_at,
            self.content_type,
            self.channels,
            self.test,
        )


class PublishRefused(Stored, tag="publish.refused/1", frozen=True):
    id: str
    status_code: int
    code: str
    cause: str
    app: str | None = None
    event_type: str | None = None
    context: str | None = None
    publisher: str | None = None
    via: Via | None = None
    headers: dict[str, str] = {}
    body: bytes | None = None
    """Its start. None if it was not read, or must not be kept."""
    truncated: bool = False
    path: str | None = None
    index: int | None = None
    """Of the message in its batch."""
    position: tuple[str, int, int] | None = None
    """The topic, partition and offset of a Kafka record."""
    repeats: str | None = None
    """The message that it clashed with. The body may copy that payload, and so goes with it."""
    count: int = 1
    """How many refusals it stands for. Those past the rate are only counted."""


class PayloadExpunged(Stored, tag="payload.expunged/1", frozen=True):
    app: str
    message: str


class DeliveryDue(Stored, tag="delivery.due/1", frozen=True):
    work: Work
    ticket: int
    """Names this release. The event that closes the work gives it back."""
    config_offset: int


class AttemptStarted(Stored, tag="attempt.started/1", frozen=True):
    delivery: str
    source: int
    """The offset of the `deliveries` record that asked for the work."""
    id: str
    deadline_ms: int


class AttemptAbandoned(Stored, tag="attempt.abandoned/1", frozen=True):
    """A start whose request never left. The work is still to do."""

    delivery: str
    source: int
    id: str


class AttemptFinished(Stored, tag="attempt.finished/1", frozen=True):
    """Closes the work. It carries the decision, so that no reader makes it again."""

    delivery: str
    source: int
    ticket: int
    id: str
    app: str
    endpoint: str
    event_type: str
    routed_at: int
    number: int
    max_attempts: int
    trigger: Trigger
    duration_ms: int
    payload_hash: bytes
    status_code: int = 0
    headers: bytes = b""
    body: bytes = b""
    reason: Reason | None = None
    error: str | None = None
    handover: Handover | None = None
    interrupts: str | None = None
    """The start that this closes on behalf of a process that went silent."""
    test: bool = False


class DeliveryDeferred(Stored, tag="delivery.deferred/1", frozen=True):
    """Closes the work without spending an attempt."""

    delivery: str
    source: int
    ticket: int
    handover: Handover


class RetryRequested(Stored, tag="retry.requested/1", frozen=True):
    """Asks for the attempt after `work.attempts`. Of several that ask for it, the first counts."""

    delivery: str
    source: int
    work: Work
    at_ms: int
    found: Literal["ended", "waiting", "missing"]
    """How the delivery stood. One that was waiting keeps its own work, and is brought forward."""
    replay: str | None = None
    number: int = 0
    """Counts up from 1 through a replay."""


class ResponseExpunged(Stored, tag="response.expunged/1", frozen=True):
    """It is in `attempts`, so that it follows the attempt that it concerns."""

    app: str
    attempt: str


class JobReported(Stored, tag="job.reported/1", frozen=True):
    """An attempt that another service made. It carries the decision, and never the error."""

    delivery: str
    id: str
    app: str
    brief: bytes
    number: int
    max_attempts: int
    trigger: Trigger
    succeeded: bool
    result: bytes
    receipt: bytes | None = None
    """Digests of the idempotency key and of the body."""
    handover: Handover | None = None


class JobReleased(Stored, tag="job.released/1", frozen=True):
    """Closes the work of announcing a job's retry. A report that came meanwhile overrules it."""

    delivery: str
    source: int
    ticket: int
    app: str
    attempts: int
    again_ms: int | None
    """When to announce it again. None if it was not announced, having expired or been erased."""


DeliveryEvent = MessageAccepted | DeliveryDue | PayloadExpunged | PublishRefused
Closing = AttemptFinished | DeliveryDeferred
Progress = AttemptStarted | AttemptAbandoned | Closing | JobReleased
"""What the dispatcher appends."""
AttemptEvent = Progress | JobReported | RetryRequested | ResponseExpunged


def travelling(work: Work, source: int) -> Work:
    """The work as it is handed over. A large payload stays behind in the record at `source`."""
    if isinstance(work.payload, bytes) and len(work.payload) > INLINE_BYTES:
        return msgspec.structs.replace(work, payload=PayloadAt(source, len(work.payload)))
    return work


def is_struggling(outcome: AttemptFinished) -> bool:
    """Whether the receiver showed that it is being given too much."""
    return outcome.reason is Reason.TIMED_OUT or outcome.status_code in (429, 503)
