"""Reported jobs as the timeline shows them."""

import re
from datetime import datetime
from typing import Any

import msgspec

from hookledger_common.api.models import Out
from hookledger_common.clock import to_datetime
from hookledger_common.events import Trigger
from hookledger_common.history.rows import DELIVERED
from hookledger_common.ids import time_of
from hookledger_common.jobs import brief_in
from hookledger_common.mongo import Document
from hookledger_common.urls import mask_url
from hookledger_query.views import DeliveryOut, Outcome

FAILURES = {
    "fetch": "The feed could not be read this time.",
    "extraction": "The article's text could not be retrieved.",
    "upload": "The channel's file could not be published.",
}
_UNANSWERED = "No service reported the retry before the job's retention ran out."
_URL = re.compile(r"(?i)https?://")


class JobAttemptOut(Out):
    id: str
    timestamp: datetime
    number: int
    trigger: Trigger
    status: Outcome
    outcome: Outcome
    error: str | None


class JobDetailOut(DeliveryOut):
    input: dict[str, Any]
    error: str | None
    """A fixed sentence for the job's kind. The cause is in the operator's log."""
    attempts: list[JobAttemptOut]


def show_job(row: Document) -> DeliveryOut:
    brief = brief_in(row["brief"])
    return DeliveryOut(
        id=row["_id"],
        app_id=row["app"],
        msg_id=brief.msg_id,
        endpoint_id=None,
        event_type=row["type"],
        channels=row.get("channels", []),
        context="default",
        kind=brief.kind,
        url=None,
        status=row["status"],
        reason=row.get("reason"),
        hint=_UNANSWERED if "reason" in row else _error(row, row["reports"][-1]),
        attempt_count=len(row["attempts"]),
        max_attempts=row["max"],
        next_attempt_at=to_datetime(row["next"]) if "next" in row else None,
        response_status_code=None,
        duration_ms=None,
        slow=False,
        slow_for_endpoint=False,
        test=False,
        sample=False,
        created_at=to_datetime(time_of(row["_id"])),
        job_id=brief.id,
        subject=mask_url(brief.subject) if _URL.match(brief.subject) else brief.subject,
        result=msgspec.json.decode(row["result"]),
    )


def show_job_detail(row: Document) -> JobDetailOut:
    attempts = [
        JobAttemptOut(
            id=id_,
            timestamp=to_datetime(time_of(id_)),
            number=number,
            trigger=report["trigger"],
            status=report["outcome"],
            outcome=report["outcome"],
            error=_error(row, report),
        )
        for number, (id_, report) in enumerate(zip(row["attempts"], row["reports"], strict=True), 1)
    ]
    brief, error = brief_in(row["brief"]), attempts[-1].error
    return JobDetailOut(**dict(show_job(row)), input=brief.input, error=error, attempts=attempts)


def _error(row: Document, report: Document) -> str | None:
    return None if report["outcome"] == DELIVERED else FAILURES[row["kind"]]
