"""How a job's events become its row among the deliveries. It does no input or output.

The row holds the job's few attempts itself, so nothing that reads the attempt log meets a job.
"""

from hookledger_common.events import JobReleased, JobReported, RetryRequested, Trigger
from hookledger_common.history.rows import DELIVERED, FAILED, PENDING, RETRYING, SUCCESS
from hookledger_common.history.series import series_of
from hookledger_common.jobs import brief_in
from hookledger_common.mongo import Document
from hookledger_common.reasons import Reason


def job_row(report: JobReported) -> Document:
    """As it stands before any report."""
    brief = brief_in(report.brief)
    channels = (brief.channel,) if brief.channel else ()
    row = {
        "_id": report.delivery,
        "app": report.app,
        "job": brief.id,
        "kind": brief.kind,
        "type": f"job.{brief.kind}",
        "series": series_of(report.app, "job", brief.kind, channels),
        "brief": report.brief,
        "status": PENDING,
        "position": 0,
        "attempts": [],
        "reports": [],
    }
    return row | {"channels": list(channels)} if channels else row


def advance_job(row: Document, step: object, position: int) -> None:
    """Applies a step, unless the row has had it."""
    if position <= row["position"]:
        return
    row["position"] = position
    if isinstance(step, JobReported):
        record_report(row, step)
    elif isinstance(step, JobReleased) and _awaits(row, step.attempts):
        row.pop("next", None)
        if step.again_ms is None:
            row.pop("manual", None)
            row["status"], row["reason"] = FAILED, str(Reason.EXPIRED)
    elif isinstance(step, RetryRequested) and _grants(row, step):
        row.pop("reason", None)
        row["max"] = row["max"] + 1 if step.found == "waiting" else step.work.attempts + 1
        row |= {"status": PENDING, "manual": True, "next": step.at_ms}


def record_report(row: Document, report: JobReported) -> None:
    if report.succeeded:
        status, outcome = SUCCESS, DELIVERED
    else:
        status, outcome = (PENDING, RETRYING) if report.handover else (FAILED, FAILED)
    for name in ("next", "manual", "reason"):
        row.pop(name, None)
    row["attempts"].append(report.id)
    row["reports"].append(
        {"trigger": str(report.trigger), "outcome": outcome, "receipt": report.receipt}
    )
    row |= {"status": status, "max": report.max_attempts, "result": report.result}
    if report.handover:
        row["next"] = report.handover.due_ms


def next_trigger(row: Document | None) -> Trigger:
    if row is None:
        return Trigger.INITIAL
    return Trigger.MANUAL if "manual" in row else Trigger.POLICY


def _awaits(row: Document, attempts: int) -> bool:
    return row["status"] == PENDING and len(row["attempts"]) == attempts


def _grants(row: Document, request: RetryRequested) -> bool:
    expected = PENDING if request.found == "waiting" else FAILED
    return (
        row["status"] == expected
        and len(row["attempts"]) == request.work.attempts
        and "manual" not in row
    )
