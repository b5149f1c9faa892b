"""What the API returns."""

from datetime import datetime
from typing import Any, Generic, Literal, TypeVar

from pydantic import BaseModel, ConfigDict
from pydantic.alias_generators import to_camel


class Model(BaseModel):
    """Ignores fields it does not know, so that a newer server works with an older client."""

    model_config = ConfigDict(alias_generator=to_camel, validate_by_name=True, frozen=True)


Row = TypeVar("Row", bound=Model)


class Page(Model, Generic[Row]):
    data: list[Row]
    iterator: str | None = None
    done: bool


class App(Model):
    id: str
    uid: str | None = None
    name: str
    metadata: dict[str, str] = {}
    policy: str | None = None
    job_policy: str | None = None
    max_connections: int | None = None
    svix_headers: bool = True
    digest_emails: list[str] = []
    created_at: datetime
    updated_at: datetime


class Endpoint(Model):
    id: str
    uid: str | None = None
    name: str | None = None
    kind: str
    url: str | None = None
    description: str = ""
    metadata: dict[str, str] = {}
    disabled: bool
    paused: bool
    paused_because: str | None = None
    channel_id: str | None = None
    has_token: bool = False
    connections_off: int = 0
    event_types: list[str] | None = None
    channels: list[str] | None = None
    contexts: list[str] | None = None
    policy: str | None = None
    timeout_seconds: float
    expected_status: list[int] | None = None
    max_concurrency: int
    created_at: datetime
    updated_at: datetime


class Headers(Model):
    """`sensitive` names those whose values are never shown."""

    headers: dict[str, str]
    sensitive: list[str]


class Connection(Model):
    kind: Literal["channel", "bundle"]
    name: str
    enabled: bool
    layout: str


class Connections(Model):
    """All of an endpoint's, and how many stayed off because of the app's `max_connections`."""

    data: list[Connection]
    left_off: int = 0


class Channel(Model):
    name: str
    title: str


class Bundle(Channel):
    channels: list[str]


class EventType(Model):
    name: str
    description: str
    archived: bool
    deprecated: bool
    schemas: dict[str, Any] | None = None


class Policy(Model):
    name: str
    delays_seconds: list[float]
    retry_client_errors: bool
    built_in: bool


class Message(Model):
    id: str
    event_type: str
    event_id: str | None = None
    payload: Any
    channels: list[str] | None = None
    tags: list[str] | None = None
    context: str | None = None
    timestamp: datetime


class BatchResult(Model):
    """One message of a batch: its `id` if it was accepted, else `code` and `detail`."""

    id: str | None = None
    code: str | None = None
    detail: Any = None


class Attempt(Model):
    id: str
    msg_id: str
    endpoint_id: str
    delivery_id: str
    endpoint_name: str | None = None
    event_type: str
    number: int
    trigger: Literal["initial", "policy", "manual"]
    outcome: Literal["delivered", "retrying", "failed"]
    reason: str | None = None
    error: str | None = None
    url: str | None = None
    response_status_code: int | None = None
    response: str | None = None
    response_headers: list[tuple[str, str]] = []
    duration_ms: float | None = None
    payload_hash: str | None = None
    timestamp: datetime


class Delivery(Model):
    """A row of the timeline. A reported job has a `job_id`, and no endpoint."""

    id: str
    app_id: str
    msg_id: str | None
    endpoint_id: str | None
    event_type: str
    kind: str
    url: str | None = None
    status: Literal["pending", "success", "failed"]
    reason: str | None = None
    hint: str | None = None
    attempt_count: int
    max_attempts: int
    next_attempt_at: datetime | None = None
    response_status_code: int | None = None
    duration_ms: float | None = None
    slow: bool
    test: bool
    created_at: datetime
    channels: list[str] = []
    job_id: str | None = None
    subject: str | None = None
    result: dict[str, Any] | None = None


class DeliveryDetail(Delivery):
    attempts: list[Attempt]


class Job(Model):
    """Work that the caller does itself. `id` names it across its attempts."""

    id: str
    kind: Literal["fetch", "extraction", "upload"]
    subject: str
    channel: str | None = None
    msg_id: str | None = None
    input: dict[str, Any] = {}


class JobRetry(Job):
    """A record of the `job-retries` topic."""

    app_id: str
    app_uid: str | None = None
    delivery_id: str
    attempt: int
    trigger: Literal["policy", "manual"]


class Reported(Model):
    """How a job stands after a report."""

    delivery_id: str
    status: Literal["pending", "success", "failed"]
    attempt_count: int
    max_attempts: int
    next_attempt_at: datetime | None = None


class JobAttempt(Model):
    number: int
    trigger: Literal["initial", "policy", "manual"]
    outcome: Literal["delivered", "retrying", "failed"]
    error: str | None = None
    timestamp: datetime


class JobDetail(Delivery):
    input: dict[str, Any]
    error: str | None = None
    attempts: list[JobAttempt]


class Counts(Model):
    success: int
    failed: int
    pending: int


class Summary(Counts):
    total: int
    by_kind: dict[str, Counts]


class Health(Model):
    """Each check maps to None when it passes, and otherwise to what is wrong."""

    ok: bool
    checks: dict[str, str | None]
