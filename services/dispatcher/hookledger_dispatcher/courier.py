"""Makes attempts: records the start, sends, and has the outcome recorded."""

import asyncio
import time
from typing import Any

from prometheus_client import Gauge, Histogram

from hookledger_common.clock import now_ms
from hookledger_common.entities import Endpoint
from hookledger_common.events import AttemptAbandoned, AttemptStarted, is_struggling
from hookledger_common.ids import IdSource, time_of
from hookledger_common.kafka.writer import Writer
from hookledger_common.reasons import Reason
from hookledger_common.runtime import Runtime
from hookledger_common.urls import InvalidUrl
from hookledger_dispatcher.archive import Archive
from hookledger_dispatcher.jobs import Job
from hookledger_dispatcher.lanes import Lane, Lanes
from hookledger_dispatcher.outcomes import Outcomes
from hookledger_dispatcher.sender import Sender
from hookledger_dispatcher.verdicts import INTERRUPTED, Verdict, judge
from hookledger_dispatcher.webhooks import Webhook

START_MS = 3000
"""A request leaves within this long of its start, or not at all."""
RECORD_MS = 2000
"""What a deadline allows for recording the outcome."""
_MAX_UNWRITTEN = 512
_TLS_WEIGHT = 2
_SWITCHED_OFF = Verdict(Reason.SWITCHED_OFF, "The endpoint is switched off, so nothing was sent.")
_EXPIRED = Verdict(Reason.EXPIRED, "The payload is past its retention, so nothing was sent.")


class Courier:
    def __init__(
        self, runtime: Runtime, writer: Writer, sender: Sender, tasks: asyncio.TaskGroup
    ) -> None:
        self._config = runtime.config
        self._topics = runtime.topics
        self._writer = writer
        self._sender = sender
        self._tasks = tasks
        self._ids = IdSource("atmpt")
        self._webhooks: dict[str, Webhook] = {}
        self._outcomes = Outcomes(runtime, writer)
        self.archive = Archive(runtime.log)
        self.lanes = Lanes(runtime.settings.send_capacity, self._begin, self._outcomes.defer)
        self._first_attempt = Histogram(
            "hookledger_first_attempt_seconds",
            "From a message's acceptance to the first attempt at each delivery.",
            registry=runtime.registry,
        )
        Gauge(
            "hookledger_send_capacity_used",
            "How much of HOOKLEDGER_SEND_CAPACITY the attempts in flight take.",
            registry=runtime.registry,
        ).set_function(lambda: self.lanes.running)
        runtime.keep_running(self._sweep)

    async def room(self) -> None:
        """Holds a reader back while this process, not an endpoint, is what limits sending."""
        while self._writer.backlog >= _MAX_UNWRITTEN or self.lanes.full:
            await (asyncio.sleep(0.005) if self.lanes.full else self._writer.flush())

    def admit(self, job: Job) -> None:
        if job.not_before_ms and job.not_before_ms > now_ms():
            self._outcomes.defer(job)
        else:
            self.lanes.admit(job, time.monotonic())

    def interrupt(self, job: Job, start: AttemptStarted) -> None:
        """Closes an attempt whose owner went silent."""
        body = job.work.payload if isinstance(job.work.payload, bytes) else None
        attempt_id = self._ids.next(time_of(start.id))
        self._outcomes.finish(job, attempt_id, INTERRUPTED, body=body, interrupts=start.id)

    def _begin(self, job: Job, lane: Lane) -> int:
        work, at_ms = job.work, now_ms()
        endpoint = self._config.endpoints.get(work.endpoint)
        if endpoint is None or (endpoint.disabled and not work.test):
            self._outcomes.finish(job, self._ids.next(at_ms), _SWITCHED_OFF)
            return 0
        if endpoint.paused and not work.test:
            self._outcomes.defer(job)
            return 0
        lane.cap = endpoint.max_concurrency
        if not work.attempts:
            self._first_attempt.observe(
                (at_ms - (job.not_before_ms or time_of(work.message))) / 1e3
            )
        deadline_ms = at_ms + START_MS + int(endpoint.timeout_seconds * 1000) + RECORD_MS
        start = AttemptStarted(job.delivery, job.source, self._ids.next(at_ms), deadline_ms)
        recorded = self._append(job, start)
        self._tasks.create_task(self._attempt(job, lane, endpoint, start.id, at_ms, recorded))
        return job.weight + _TLS_WEIGHT * endpoint.url.startswith("https")

    async def _attempt(
        self,
        job: Job,
        lane: Lane,
        endpoint: Endpoint,
        attempt_id: str,
        began_ms: int,
        recorded: asyncio.Future[Any],
    ) -> None:
        # The start is durable before the request leaves.
        await recorded
        payload = job.work.payload
        body = (
            payload if isinstance(payload, bytes) else await self.archive.payload(job.work, payload)
        )
        sent_ms = now_ms()
        if sent_ms > began_ms + START_MS:
            return self._abandon(job, lane, attempt_id)
        verdict = _EXPIRED if body is None else await self._send(job, endpoint, body, sent_ms)
        ended_ms = now_ms()
        duration_ms = max(0, ended_ms - sent_ms)
        outcome = self._outcomes.finish(
            job, attempt_id, verdict, body=body, duration_ms=duration_ms
        )
        self.lanes.release(
            job,
            lane,
            took_s=(ended_ms - began_ms) / 1000,
            struggling=is_struggling(outcome),
            now=time.monotonic(),
        )
        return None

    async def _send(self, job: Job, endpoint: Endpoint, body: bytes, at_ms: int) -> Verdict:
        work = job.work
        destination = self._config.destination(endpoint, work.routed_at)
        webhook = self._webhooks.get(endpoint.id)
        if not (webhook and webhook.endpoint is endpoint and webhook.destination is destination):
            try:
                webhook = self._webhooks[endpoint.id] = Webhook(endpoint, destination)
            except InvalidUrl as error:
                return Verdict(Reason.INVALID_URL, str(error))
        exchange = await self._sender.send(
            webhook.target,
            webhook.headers(work, job.delivery, body, at_ms),
            body,
            timeout_s=endpoint.timeout_seconds,
            fresh_connection=work.fresh_connection,
        )
        return judge(exchange, endpoint.expected_status, now_ms())

    def _abandon(self, job: Job, lane: Lane, attempt_id: str) -> None:
        """Sent this late, it could outlive its deadline, and another owner would send it too."""
        self._append(job, AttemptAbandoned(job.delivery, job.source, attempt_id))
        self.lanes.release(job, lane, took_s=0, struggling=False, now=time.monotonic())
        if job.window.owned:
            self.admit(job)

    def _append(self, job: Job, event: AttemptStarted | AttemptAbandoned) -> asyncio.Future[Any]:
        partition = self._topics.attempts_at(self._topics.partition_of(job.work.app))
        return self._writer.append(partition, event)

    async def _sweep(self) -> None:
        while True:
            for _ in range(200):
                await asyncio.sleep(0.05)
                self.lanes.sweep(time.monotonic())
            for endpoint in self.lanes.forget_idle(time.monotonic()):
                self._webhooks.pop(endpoint, None)
