"""Tells the reporting service that a job's retry is due."""

from functools import partial

import msgspec

from hookledger_common.alerts import Alert, name_of, post_alert
from hookledger_common.clock import now_ms
from hookledger_common.entities import App
from hookledger_common.events import JobReleased
from hookledger_common.jobs import JobRetry, brief_in
from hookledger_common.kafka.writer import Writer
from hookledger_common.retention import Retention
from hookledger_common.runtime import Runtime
from hookledger_dispatcher.jobs import Job

REMIND_MS = 3_600_000


class Announcing:
    """A retry is announced again until it is reported, which also makes up for a lost record."""

    def __init__(self, runtime: Runtime, writer: Writer) -> None:
        self._runtime = runtime
        self._writer = writer
        self._retention = Retention(runtime.settings)

    def release(self, job: Job) -> None:
        work, at_ms, again_ms = job.work, now_ms(), None
        app = self._runtime.config.apps.get(work.app)
        if app and not self._retention.has_expired(work, at_ms):
            self._announce(job, app, at_ms)
            again_ms = at_ms + REMIND_MS
        closing = JobReleased(
            job.delivery, job.source, job.ticket, work.app, work.attempts, again_ms
        )
        self._writer.post(job.window.attempts, closing, partial(job.window.finish, job.source))

    def _announce(self, job: Job, app: App, at_ms: int) -> None:
        work = job.work
        assert isinstance(work.payload, bytes)
        retry = JobRetry(
            **msgspec.structs.asdict(brief_in(work.payload)),
            app_id=app.id,
            app_uid=app.uid,
            delivery_id=job.delivery,
            attempt=work.attempts + 1,
            trigger=work.trigger,
        )
        self._writer.post_job_retry(msgspec.json.encode(retry))
        # An alert may end up in a chat, and a subject or an input may hold a secret.
        data = msgspec.to_builtins(retry)
        del data["subject"], data["input"]
        title = f"A job of {name_of(app)} is due again"
        summary = f"Attempt {retry.attempt} at the {retry.kind} {retry.id} is due."
        alert = Alert("job.retry", f"{job.delivery} {job.ticket}", at_ms, title, summary, data)
        post_alert(self._runtime, self._writer, alert)
