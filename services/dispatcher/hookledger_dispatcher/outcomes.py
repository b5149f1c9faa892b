"""Closes each job with exactly one event."""

import hashlib
import random
from functools import partial

from prometheus_client import Counter, Histogram

from hookledger_common import policies
from hookledger_common.clock import now_ms
from hookledger_common.events import (
    AttemptFinished,
    Closing,
    DeliveryDeferred,
    Handover,
    travelling,
)
from hookledger_common.kafka.writer import Writer
from hookledger_common.runtime import Runtime
from hookledger_dispatcher.exchange import Answered
from hookledger_dispatcher.jobs import Job
from hookledger_dispatcher.verdicts import Verdict, attempts_allowed, decide

_LINGER_S = 0.01
"""Nothing waits for an outcome, so it can share an append with the next start."""
_NO_ANSWER = Answered(0, b"", b"")


class Outcomes:
    def __init__(self, runtime: Runtime, writer: Writer) -> None:
        self._config = runtime.config
        self._writer = writer
        self._attempts = Counter(
            "hookledger_attempts",
            "Attempts, by how they ended.",
            ["outcome", "reason"],
            registry=runtime.registry,
        )
        self._delivered = self._attempts.labels("delivered", "")
        self._response_time = Histogram(
            "hookledger_response_seconds", "How long attempts took.", registry=runtime.registry
        )
        self._deferrals = Counter(
            "hookledger_deferrals",
            "Deliveries sent to wait on disk without an attempt.",
            registry=runtime.registry,
        )

    def finish(
        self,
        job: Job,
        attempt_id: str,
        verdict: Verdict,
        *,
        body: bytes | None = None,
        duration_ms: int = 0,
        interrupts: str | None = None,
    ) -> AttemptFinished:
        work, reason = job.work, verdict.reason
        endpoint = self._config.endpoints.get(work.endpoint)
        policy = self._config.policy_for(endpoint) if endpoint else policies.BUILT_IN["none"]
        handover = None
        if reason:
            leaving = travelling(work, job.source)
            jitter = random.uniform(-1, 1)
            handover = decide(leaving, verdict, policy, now_ms=now_ms(), jitter=jitter)
            self._attempts.labels("retrying" if handover else "failed", reason).inc()
        else:
            self._delivered.inc()
        self._response_time.observe(duration_ms / 1000)
        answer = verdict.answer or _NO_ANSWER
        outcome = AttemptFinished(
            job.delivery,
            job.source,
            job.ticket,
            attempt_id,
            work.app,
            work.endpoint,
            work.event_type,
            work.routed_at,
            work.attempts + 1,
            attempts_allowed(handover.work if handover else work, policy),
            work.trigger,
            duration_ms,
            b"" if body is None else hashlib.sha256(body).digest(),
            answer.status,
            answer.headers,
            answer.body,
            reason,
            verdict.error,
            handover,
            interrupts,
            work.test,
        )
        self._close(job, outcome)
        return outcome

    def defer(self, job: Job) -> None:
        self._deferrals.inc()
        handover = Handover(max(now_ms(), job.not_before_ms), travelling(job.work, job.source))
        self._close(job, DeliveryDeferred(job.delivery, job.source, job.ticket, handover))

    def _close(self, job: Job, event: Closing) -> None:
        # Append first: dying before the record is finished repeats work. The reverse loses it.
        finish = partial(job.window.finish, job.source)
        self._writer.post(job.window.attempts, event, finish, linger_s=_LINGER_S)
