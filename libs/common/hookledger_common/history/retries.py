"""Turns rows of the history into requests for another attempt."""

from collections.abc import Iterable
from dataclasses import dataclass

from msgspec.structs import replace

from hookledger_common.clock import now_ms
from hookledger_common.events import RetryRequested, Trigger, Work, travelling
from hookledger_common.history.rows import PENDING, has_payload, message_in
from hookledger_common.ids import delivery_id, message_of
from hookledger_common.jobs import job_work
from hookledger_common.mongo import Document
from hookledger_common.policies import MAX_RETRIES
from hookledger_common.read_model import ReadModel


@dataclass(frozen=True, slots=True)
class Source:
    """What sending a message again takes. It holds no large payload."""

    work: Work
    offset: int
    not_before_ms: int


def source_of(row: Document) -> Source | None:
    """None if the message's payload is gone."""
    if not has_payload(row, now_ms()):
        return None
    message = message_in(row)
    work = replace(travelling(message.work_for(""), row["offset"]), trigger=Trigger.MANUAL)
    return Source(work, row["offset"], message.deliver_at_ms or 0)


async def sources_of(model: ReadModel, deliveries: Iterable[str]) -> dict[str, Source]:
    """By message id. MongoDB sends at most 16 MB of rows at a time."""
    ids = list({message_of(each) for each in deliveries})
    found = model.messages.find({"_id": {"$in": ids}}, batch_size=len(ids) + 1)
    return {row["_id"]: source async for row in found if (source := source_of(row))}


def request_again(delivery: Document, source: Source, redirect_at: int | None) -> RetryRequested:
    """`redirect_at` is a config offset, whose URL then takes the place of the delivery's own."""
    work = replace(
        source.work,
        endpoint=delivery["endpoint"],
        routed_at=redirect_at or delivery["routed"],
        attempts=len(delivery.get("attempts", ())),
        # As if the policy were used up, so that this is exactly one attempt.
        failures=MAX_RETRIES,
    )
    waits = delivery["status"] == PENDING
    return RetryRequested(
        delivery["_id"], source.offset, work, now_ms(), "waiting" if waits else "ended"
    )


def request_job(job: Document) -> RetryRequested:
    work = job_work(job["app"], job["_id"], job["brief"], len(job["attempts"]), Trigger.MANUAL)
    waits = job["status"] == PENDING
    return RetryRequested(job["_id"], 0, work, now_ms(), "waiting" if waits else "ended")


def request_missing(endpoint_id: str, source: Source, routed_at: int) -> RetryRequested:
    """Makes a delivery that the message never had. It gets its policy's retries."""
    work = replace(source.work, endpoint=endpoint_id, routed_at=routed_at)
    at_ms = max(now_ms(), source.not_before_ms)
    return RetryRequested(
        delivery_id(work.message, endpoint_id), source.offset, work, at_ms, "missing"
    )
