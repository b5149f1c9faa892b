"""Turns rows of the history into requests for another attempt. It does no input or output."""

from msgspec.structs import replace

from hookledger_common.clock import now_ms
from hookledger_common.events import RetryRequested, Trigger, travelling
from hookledger_common.history.rows import PENDING, message_in
from hookledger_common.ids import delivery_id
from hookledger_common.jobs import job_work
from hookledger_common.mongo import Document
from hookledger_common.policies import MAX_RETRIES


def request_again(delivery: Document, message: Document, redirect_at: int | None) -> RetryRequested:
    """`redirect_at` is a config offset, whose URL then takes the place of the delivery's own."""
    work = replace(
        message_in(message).work_for(delivery["endpoint"]),
        routed_at=redirect_at or delivery["routed"],
        trigger=Trigger.MANUAL,
        attempts=len(delivery.get("attempts", ())),
        # As if the policy were used up, so that this is exactly one attempt.
        failures=MAX_RETRIES,
    )
    return RetryRequested(
        delivery["_id"],
        message["offset"],
        travelling(work, message["offset"]),
        now_ms(),
        "waiting" if delivery["status"] == PENDING else "ended",
    )


def request_job(job: Document) -> RetryRequested:
    work = job_work(job["app"], job["_id"], job["brief"], len(job["attempts"]), Trigger.MANUAL)
    waits = job["status"] == PENDING
    return RetryRequested(job["_id"], 0, work, now_ms(), "waiting" if waits else "ended")


def request_missing(endpoint_id: str, message: Document, routed_at: int) -> RetryRequested:
    """Makes a delivery that the message never had. It gets its policy's retries."""
    work = replace(
        message_in(message).work_for(endpoint_id), routed_at=routed_at, trigger=Trigger.MANUAL
    )
    delivery = delivery_id(work.message, endpoint_id)
    offset = message["offset"]
    return RetryRequested(delivery, offset, travelling(work, offset), now_ms(), "missing")
