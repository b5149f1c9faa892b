"""Jobs: work that another service does and reports. It does no input or output."""

from typing import Any, Literal

import msgspec

from hookledger_common.events import Trigger, Work
from hookledger_common.ids import message_of

JobKind = Literal["fetch", "extraction", "upload"]


class Brief(msgspec.Struct, rename="camel", frozen=True):
    """What a job is, as its first report gave it."""

    id: str
    kind: JobKind
    subject: str
    channel: str | None
    msg_id: str | None
    input: dict[str, Any]


class JobRetry(Brief, frozen=True):
    """Asks the reporting service to do the work anew, and to report it under the same id."""

    app_id: str
    app_uid: str | None
    delivery_id: str
    attempt: int
    trigger: Trigger


def brief_in(encoded: bytes) -> Brief:
    return msgspec.json.decode(encoded, type=Brief)


def job_work(app: str, delivery: str, brief: bytes, attempts: int, trigger: Trigger) -> Work:
    """The app stands in for the endpoint, so its jobs are paced together and erased with it."""
    return Work(app, app, message_of(delivery), "job", brief, 0, trigger=trigger, attempts=attempts)


def is_job(work: Work) -> bool:
    return work.endpoint == work.app
