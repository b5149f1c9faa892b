"""Deliveries and attempts as the API shows them."""

from datetime import datetime
from typing import Any, Literal

from pydantic import computed_field

from hookledger_common.api.models import Out, masked_url, name_of
from hookledger_common.clock import to_datetime
from hookledger_common.config import Config
from hookledger_common.entities import Endpoint
from hookledger_common.events import Trigger
from hookledger_common.history.rows import SUCCESS
from hookledger_common.ids import message_of, time_of
from hookledger_common.mongo import Document
from hookledger_common.reasons import HINTS, Reason

DeliveryStatus = Literal["pending", "success", "failed"]
Outcome = Literal["delivered", "retrying", "failed"]
SLOW_MS = 15_000
EXPIRED = '{"expired": true}'
"""What stands in for a payload or a response that was expunged."""
_ALLOW_HINT = " To deliver to it, add its network to HOOKLEDGER_ALLOW_NETWORK."


class _Attempt(Out):
    id: str
    delivery_id: str
    msg_id: str
    endpoint_id: str
    endpoint_name: str
    event_type: str
    timestamp: datetime
    number: int
    trigger: Trigger
    outcome: Outcome
    reason: Reason | None
    hint: str | None
    error: str | None
    url: str
    payload_hash: str | None
    """SHA-256 of the body. Null if no request was made."""
    duration_ms: int
    response_status_code: int
    """0 if no answer came."""
    response_headers: list[tuple[str, str]]
    response: str


class AttemptOut(_Attempt):
    status: Outcome


class SvixAttemptOut(_Attempt):
    status: Literal[0, 2]
    status_text: Literal["success", "fail"]
    trigger_type: Literal[0, 1]
    response_duration_ms: int
    msg: dict[str, Any] | None = None
    """Only with `with_msg`."""


class DeliveryOut(Out):
    id: str
    app_id: str
    msg_id: str | None
    endpoint_id: str | None
    """Null for a reported job, as is `url`."""
    event_type: str
    channels: list[str]
    context: str
    kind: str
    url: str | None
    status: DeliveryStatus
    reason: Reason | None
    hint: str | None
    attempt_count: int
    """One that is in flight counts too."""
    max_attempts: int
    next_attempt_at: datetime | None
    response_status_code: int | None
    duration_ms: int | None
    slow: bool
    """A success that took over half the default timeout."""
    slow_for_endpoint: bool
    """The same, by its endpoint's own timeout."""
    test: bool
    sample: bool
    """A test send whose payload was made up."""
    created_at: datetime
    channel_id: str | None = None
    """Where a bot posts. Its `url` is empty."""
    job_id: str | None = None
    subject: str | None = None
    result: dict[str, Any] | None = None

    @computed_field  # type: ignore[prop-decorator]
    @property
    def reason_label(self) -> str | None:
        return self.reason and self.reason.label


class DeliveryDetailOut(DeliveryOut):
    attempts: list[AttemptOut]


class Views:
    """Rows hold no URL. Each is read from the config as it stood, and masked."""

    def __init__(self, config: Config, *, for_portal: bool) -> None:
        self._config = config
        self._for_portal = for_portal

    def delivery(self, row: Document) -> DeliveryOut:
        endpoint = self._config.endpoints[row["endpoint"]]
        count = len(row.get("attempts", ())) + len(row.get("running", ()))
        retries = 0 if "test" in row else len(self._config.policy_for(endpoint).delays_seconds)
        waiting = "next" in row and "running" not in row
        took_ms = row["ms"] if row["status"] == SUCCESS else 0
        return DeliveryOut(
            id=row["_id"],
            app_id=row["app"],
            msg_id=message_of(row["_id"]),
            endpoint_id=endpoint.id,
            event_type=row["type"],
            channels=row.get("channels", []),
            context=row.get("context", "default"),
            kind=endpoint.kind,
            url=masked_url(destination := self._destination(row)),
            channel_id=destination.channel_id,
            status=row["status"],
            reason=row.get("reason"),
            hint=self._hint(row),
            attempt_count=count,
            max_attempts=max(count, row.get("max", 1 + retries)),
            next_attempt_at=to_datetime(row["next"]) if waiting else None,
            response_status_code=row.get("code") or None,
            duration_ms=row.get("ms"),
            slow=took_ms > SLOW_MS,
            slow_for_endpoint=took_ms > endpoint.timeout_seconds * 500,
            sample="sample" in row,
            test="test" in row,
            created_at=to_datetime(time_of(row["_id"])),
        )

    def attempt(self, row: Document) -> AttemptOut:
        fields = self._attempt(row)
        return AttemptOut(**fields, status=fields["outcome"])

    def svix_attempt(self, row: Document) -> SvixAttemptOut:
        failed = "reason" in row
        return SvixAttemptOut(
            **self._attempt(row),
            status=2 if failed else 0,
            status_text="fail" if failed else "success",
            trigger_type=1 if row["trigger"] == Trigger.MANUAL else 0,
            response_duration_ms=row["ms"],
        )

    def _attempt(self, row: Document) -> dict[str, Any]:
        lines = (line.decode("latin-1").partition(":") for line in row["headers"].splitlines())
        return {
            "id": row["_id"],
            "delivery_id": row["delivery"],
            "msg_id": message_of(row["delivery"]),
            "endpoint_id": row["endpoint"],
            "endpoint_name": name_of(self._config.endpoints[row["endpoint"]]),
            "event_type": row["type"],
            "timestamp": to_datetime(time_of(row["_id"])),
            "number": row["number"],
            "trigger": row["trigger"],
            "outcome": row["status"],
            "reason": row.get("reason"),
            "hint": self._hint(row),
            "error": row.get("error"),
            "url": masked_url(self._destination(row)),
            "payload_hash": row["hash"].hex() or None,
            "duration_ms": row["ms"],
            "response_status_code": row["code"],
            "response_headers": [(name.lower(), value.strip()) for name, _, value in lines],
            "response": EXPIRED if "expunged" in row else row["body"].decode(errors="replace"),
        }

    def _hint(self, row: Document) -> str | None:
        reason = row.get("reason", "")
        if reason == Reason.BLOCKED_ADDRESS and not self._for_portal:
            return HINTS[reason] + _ALLOW_HINT
        return HINTS.get(reason)

    def _destination(self, row: Document) -> Endpoint:
        return self._config.destination(self._config.endpoints[row["endpoint"]], row["routed"])
