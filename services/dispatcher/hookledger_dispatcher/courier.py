"""Makes attempts: records the start, sends, and has the outcome recorded."""

import asyncio
import time
from dataclasses import dataclass
from functools import partial

from prometheus_client import Gauge, Histogram

from hookledger_common.clock import now_ms
from hookledger_common.entities import Endpoint
from hookledger_common.events import (
    AttemptAbandoned,
    AttemptStarted,
    PayloadAt,
    Work,
    is_struggling,
)
from hookledger_common.history.forgetting import Forgetting
from hookledger_common.ids import IdSource, time_of
from hookledger_common.jobs import is_job
from hookledger_common.kafka.writer import Writer
from hookledger_common.reasons import Reason
from hookledger_common.retention import Retention
from hookledger_common.runtime import Runtime
from hookledger_dispatcher.announcing import Announcing
from hookledger_dispatcher.archive import Archive
from hookledger_dispatcher.exchange import Exchange
from hookledger_dispatcher.jobs import Job
from hookledger_dispatcher.lanes import Lane, Lanes
from hookledger_dispatcher.outcomes import Outcomes
from hookledger_dispatcher.pausing import Pausing
from hookledger_dispatcher.recipients import Recipients
from hookledger_dispatcher.sender import Sender
from hookledger_dispatcher.verdicts import INTERRUPTED, Verdict
from hookledger_dispatcher.webhooks import Webhook

START_MS = 3000
"""A request leaves within this long of its start, or not at all."""
RECORD_MS = 2000
"""What a deadline allows for recording the outcome."""
_MAX_UNWRITTEN = 512
_TLS_WEIGHT = 2
_SWITCHED_OFF = Verdict(
    Reason.SWITCHED_OFF, "The endpoint or its connection is switched off, so nothing was sent."
)
_EXPIRED = Verdict(Reason.EXPIRED, "The message is past its retention, so nothing was sent.")


@dataclass(slots=True)
class _Attempt:
    job: Job
    lane: Lane
    recipient: Webhook
    id: str
    began_ms: int
    sent_ms: int = 0
    body: bytes | None = None


class Courier:
    """Attempts move in batches, by callbacks: a task for each would cost a third more CPU."""

    def __init__(self, runtime: Runtime, writer: Writer, sender: Sender) -> None:
        self._config = runtime.config
        self._writer = writer
        self._sender = sender
        self._unloaded: asyncio.Queue[tuple[_Attempt, PayloadAt]] = asyncio.Queue()
        self._sending: dict[asyncio.Future[Exchange], _Attempt] = {}
        self._answered: list[asyncio.Future[Exchange]] = []
        self._wake = asyncio.Event()
        self._forgetting = Forgetting(runtime.config, runtime.settings)
        self._retention = Retention(runtime.settings)
        self._ids = IdSource("atmpt")
        self._recipients = Recipients(runtime.config, runtime.settings)
        self._pausing = Pausing(runtime)
        self._outcomes = Outcomes(runtime, writer)
        self._announcing = Announcing(runtime, writer)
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
        for loop in (self._sweep, self._load_payloads, self._conclude_answered):
            runtime.keep_running(loop)
        runtime.keep_running(self._pausing.pause_the_gone)
        runtime.keep_running(self._pausing.pause_the_failing)

    async def drain(self) -> None:
        """Returns once every running attempt has ended and is on record."""
        while self.lanes.running:  # noqa: ASYNC110
            await asyncio.sleep(0.02)
        await self._writer.flush()

    async def room(self) -> None:
        """Holds a reader back while this process, not an endpoint, is what limits sending."""
        while self._writer.backlog >= _MAX_UNWRITTEN or self.lanes.full:
            await (asyncio.sleep(0.005) if self.lanes.full else self._writer.flush())

    def admit(self, job: Job) -> None:
        if job.not_before_ms and job.not_before_ms > now_ms():
            self._outcomes.defer(job)
        elif job.ticket and is_job(job.work):
            self._announcing.release(job)
        elif job.ticket and not self._switched_on(job.work):
            # It needs no slot, and so must not wait behind attempts that hang.
            self._outcomes.finish(job, self._ids.next(now_ms()), _SWITCHED_OFF)
        else:
            self.lanes.admit(job, time.monotonic())

    def interrupt(self, job: Job, start: AttemptStarted) -> None:
        """Closes an attempt whose owner went silent."""
        body = job.work.payload if isinstance(job.work.payload, bytes) else None
        attempt_id = self._ids.next(time_of(start.id))
        self._outcomes.finish(job, attempt_id, INTERRUPTED, body=body, interrupts=start.id)

    def _switched_on(self, work: Work) -> Endpoint | None:
        endpoint = self._config.endpoints.get(work.endpoint)
        if work.channels and self._forgetting.has_erased_work(work):
            return None
        if endpoint and (work.test or not self._config.is_switched_off(endpoint, work.channels)):
            return endpoint
        return None

    def _clear(self, job: Job, at_ms: int) -> Webhook | None:
        """The job's recipient if a request may go now. Otherwise the job is closed here."""
        work = job.work
        # A first reading of the message is given its attempt, however late that is.
        if job.ticket and self._retention.has_expired(work, at_ms):
            self._outcomes.finish(job, self._ids.next(at_ms), _EXPIRED)
            return None
        endpoint = self._switched_on(work)
        if endpoint and endpoint.paused and not work.test:
            self._outcomes.defer(job)
            return None
        found = self._recipients.find(endpoint, work.routed_at) if endpoint else _SWITCHED_OFF
        if isinstance(found, Verdict):
            self._outcomes.finish(job, self._ids.next(at_ms), found)
            return None
        holds = self._recipients.held_until_ms
        if holds and holds.get(found.place, 0) > at_ms:
            job.not_before_ms = holds[found.place]
            self._outcomes.defer(job)
            return None
        return found

    def _begin(self, job: Job, lane: Lane) -> int:
        work, at_ms = job.work, now_ms()
        if not (recipient := self._clear(job, at_ms)):
            return 0
        endpoint = recipient.endpoint
        lane.cap = recipient.concurrency
        if not work.attempts:
            self._first_attempt.observe(
                (at_ms - (job.not_before_ms or time_of(work.message))) / 1e3
            )
        deadline_ms = at_ms + START_MS + int(endpoint.timeout_seconds * 1000) + RECORD_MS
        start = AttemptStarted(job.delivery, job.source, self._ids.next(at_ms), deadline_ms)
        attempt = _Attempt(job, lane, recipient, start.id, at_ms)
        # The start is durable before the request leaves.
        self._writer.post(job.window.attempts, start, partial(self._on_record, attempt))
        return job.weight + _TLS_WEIGHT * (recipient.target.scheme == "https")

    def _on_record(self, attempt: _Attempt) -> None:
        payload = attempt.job.work.payload
        if isinstance(payload, bytes):
            self._send(attempt, payload)
        else:
            self._unloaded.put_nowait((attempt, payload))

    async def _load_payloads(self) -> None:
        while True:
            attempt, at = await self._unloaded.get()
            self._send(attempt, await self.archive.payload(attempt.job.work, at))

    def _send(self, attempt: _Attempt, payload: bytes | None) -> None:
        job, recipient = attempt.job, attempt.recipient
        attempt.sent_ms = now_ms()
        if attempt.sent_ms > attempt.began_ms + START_MS:
            return self._abandon(attempt)
        if payload is None:
            return self._conclude(attempt, _EXPIRED, attempt.sent_ms)
        body = attempt.body = recipient.body(job.work, job.delivery, payload)
        sending = self._sender.send(
            recipient.target,
            recipient.headers(job.work, job.delivery, body, attempt.sent_ms),
            body,
            timeout_s=recipient.endpoint.timeout_seconds,
            fresh_connection=job.work.fresh_connection,
        )
        self._sending[sending] = attempt
        return sending.add_done_callback(self._on_answer)

    def _on_answer(self, sending: asyncio.Future[Exchange]) -> None:
        # The loop would only log an error raised here, so the work is done in a task.
        self._answered.append(sending)
        self._wake.set()

    async def _conclude_answered(self) -> None:
        while True:
            await self._wake.wait()
            self._wake.clear()
            answered, self._answered, at_ms = self._answered, [], now_ms()
            for sending in answered:
                attempt = self._sending.pop(sending)
                self._conclude(attempt, self._judge(attempt, sending.result(), at_ms), at_ms)

    def _judge(self, attempt: _Attempt, exchange: Exchange, at_ms: int) -> Verdict:
        recipient = attempt.recipient
        verdict = recipient.judge(exchange, at_ms)
        recipient.scrubber.scrub(verdict)
        if verdict.hold_ms:
            self._recipients.held_until_ms[recipient.place] = at_ms + verdict.hold_ms
        endpoint = recipient.endpoint
        if verdict.reason and recipient.destination is endpoint and not attempt.job.work.test:
            self._pausing.note_failure(endpoint, verdict.answer.status if verdict.answer else 0)
        return verdict

    def _conclude(self, attempt: _Attempt, verdict: Verdict, at_ms: int) -> None:
        duration_ms = max(0, at_ms - attempt.sent_ms)
        outcome = self._outcomes.finish(
            attempt.job, attempt.id, verdict, body=attempt.body, duration_ms=duration_ms
        )
        self.lanes.release(
            attempt.job,
            attempt.lane,
            took_s=(at_ms - attempt.began_ms) / 1000,
            struggling=is_struggling(outcome),
            now=time.monotonic(),
        )

    def _abandon(self, attempt: _Attempt) -> None:
        """Sent this late, it could outlive its deadline, and another owner would send it too."""
        job = attempt.job
        self._writer.post(
            job.window.attempts, AttemptAbandoned(job.delivery, job.source, attempt.id)
        )
        self.lanes.release(job, attempt.lane, took_s=0, struggling=False, now=time.monotonic())
        if job.window.owned:
            self.admit(job)

    async def _sweep(self) -> None:
        while True:
            for _ in range(200):
                await asyncio.sleep(0.05)
                self.lanes.sweep(time.monotonic())
            self._recipients.forget(self.lanes.forget_idle(time.monotonic()), now_ms())
