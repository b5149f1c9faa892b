"""The route at which a service reports an attempt at a job."""

from datetime import datetime
from typing import Annotated, Any, Literal

import msgspec
from fastapi import APIRouter
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, StringConstraints
from pydantic.alias_generators import to_camel

from hookledger_common.api.models import Out
from hookledger_common.clock import to_datetime
from hookledger_common.jobs import Brief, JobKind
from hookledger_ingest.inputs import Label
from hookledger_ingest.reporting import Report, Reporting
from hookledger_ingest.writing import Post

_SUMMARY_BYTES = 4096


def _small(summary: dict[str, Any]) -> dict[str, Any]:
    if len(msgspec.json.encode(summary)) > _SUMMARY_BYTES:
        raise ValueError(f"Give a summary of at most {_SUMMARY_BYTES} bytes of JSON.")
    return summary


Summary = Annotated[dict[str, Any], AfterValidator(_small)]


class JobIn(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, extra="forbid")

    id: Label = Field(description="The caller's name for the job, the same for each attempt.")
    kind: JobKind
    subject: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=2048)]
    status: Literal["success", "failed"] = Field(description="How this attempt ended.")
    channel: Label | None = None
    msg_id: str | None = Field(None, pattern=r"^msg_[0-9a-f]{27}$")
    input: Summary | None = None
    result: Summary | None = None
    error: str | None = Field(None, description="Goes to the operator's log, and is not stored.")


class ReportedOut(Out):
    delivery_id: str
    """The job's id on the timeline."""
    status: Literal["pending", "success", "failed"]
    attempt_count: int
    max_attempts: int
    next_attempt_at: datetime | None


def router(reporting: Reporting) -> APIRouter:
    routes = APIRouter(tags=["Jobs"])

    @routes.post("/app/{app}/job", status_code=202)
    async def report_job(app: str, body: JobIn, write: Post) -> ReportedOut:
        """Records one attempt, and answers with how the job stands."""
        brief = Brief(body.id, body.kind, body.subject, body.channel, body.msg_id, body.input or {})
        report = Report(brief, body.status == "success", body.result, body.error, write.receipt)
        row = await reporting.record(app, report)
        return ReportedOut(
            delivery_id=row["_id"],
            status=row["status"],
            attempt_count=len(row["attempts"]),
            max_attempts=row["max"],
            next_attempt_at=to_datetime(row["next"]) if "next" in row else None,
        )

    return routes
