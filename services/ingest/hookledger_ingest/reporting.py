"""Turns a report into the next attempt at its job, and decides whether another follows."""

import asyncio
import logging
import random
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import msgspec
from pymongo.errors import DuplicateKeyError, PyMongoError

from hookledger_common import policies
from hookledger_common.batching import promptly
from hookledger_common.changes import Receipt
from hookledger_common.clock import now_ms, to_datetime
from hookledger_common.entities import Policy
from hookledger_common.errors import Conflict, Refusal, Unavailable
from hookledger_common.events import Handover, JobReported, Trigger
from hookledger_common.history.forgetting import Forgetting, accepted_at
from hookledger_common.history.job_rows import job_row, next_trigger, record_report
from hookledger_common.history.rows import PENDING
from hookledger_common.ids import delivery_id, new_id
from hookledger_common.jobs import Brief, job_work
from hookledger_common.kafka.writer import Writer
from hookledger_common.mongo import Document
from hookledger_common.runtime import Runtime
from hookledger_ingest.claims import WAIT_OUT_MS
from hookledger_ingest.drafts import digest

logger = logging.getLogger(__name__)

_HELD_MS = 2 * WAIT_OUT_MS
"""Half is for reading the job, and half for an append to land or be given up."""


@dataclass(frozen=True)
class Report:
    brief: Brief
    succeeded: bool
    result: dict[str, Any] | None
    error: str | None
    receipt: Receipt | None

    @property
    def digests(self) -> bytes | None:
        return self.receipt.key + self.receipt.body if self.receipt else None


class Reporting:
    """One report at a time holds a job's claim, on any replica, so each sees the one before."""

    def __init__(self, runtime: Runtime, writer: Writer) -> None:
        self._runtime = runtime
        self._writer = writer
        self._claims = runtime.mongo.collections["claims"]
        self._forgetting = Forgetting(runtime.config, runtime.settings)

    async def record(self, app_ref: str, report: Report) -> Document:
        """Returns the job's row, as the projection will make it."""
        await self._runtime.feed.catch_up()
        app = self._runtime.config.app(app_ref)
        policy = self._runtime.config.policy(app.job_policy or "hourly")
        claim = await self._claim(digest(b"job", app.id.encode(), report.brief.id.encode()))
        try:
            row = await self._find(app.id, report.brief.id)
            is_repeat = row is not None and _is_repeat(row, report)
            if now_ms() > claim["at"] + _HELD_MS - WAIT_OUT_MS:
                raise Unavailable("The history was too slow to answer. Try again shortly.")
        except Refusal:
            await self._release(claim)
            raise
        if row is None or not is_repeat:
            # If this fails the claim is left to lapse, since the append may yet land.
            row = await self._append(app.id, row, report, policy)
        await self._release(claim)
        return row

    async def _claim(self, key: bytes) -> Document:
        give_up_ms = now_ms() + WAIT_OUT_MS
        while (at_ms := now_ms()) < give_up_ms:
            claim = {"_id": key, "at": at_ms, "expires": to_datetime(at_ms + _HELD_MS)}
            with suppress(DuplicateKeyError):
                lapsed = {"_id": key, "at": {"$lt": at_ms - _HELD_MS}}
                async with promptly("MongoDB"):
                    await self._claims.replace_one(lapsed, claim, upsert=True)
                return claim
            await asyncio.sleep(0.05)
        raise Unavailable("Another report of this job is being recorded. Try again shortly.")

    async def _release(self, claim: Document) -> None:
        # The answer is settled by now, and a claim that stays lapses by itself.
        with suppress(Unavailable, PyMongoError):
            async with promptly("MongoDB"):
                await self._claims.delete_one(claim)

    async def _find(self, app_id: str, job_id: str) -> Document | None:
        """An id is free again once its job is past retention."""
        model = self._runtime.read_model
        (await model.settle(app_id)).require()
        async with promptly("MongoDB"):
            rows = await model.deliveries.find({"job": job_id, "app": app_id}).to_list(None)
        kept = (r for r in rows if not self._forgetting.is_outlived(r, accepted_at(r), now_ms()))
        return max(kept, key=accepted_at, default=None)

    async def _append(
        self, app_id: str, row: Document | None, report: Report, policy: Policy
    ) -> Document:
        event = _decide(app_id, row, report, policy, at_ms=now_ms(), jitter=random.uniform(-1, 1))
        if not report.succeeded:
            cause = (report.error or "")[:4096]
            logger.warning("Job %s (%s) failed: %r", report.brief.id, event.delivery, cause)
        topics = self._runtime.topics
        self._writer.post(topics.attempts_at(topics.partition_of(app_id)), event)
        await self._writer.flush()
        record_report(row := row or job_row(event), event)
        return row


def _is_repeat(row: Document, report: Report) -> bool:
    """Raises `Conflict` for a report that is neither a repeat nor the attempt that is awaited."""
    if report.receipt:
        receipts = [each["receipt"] for each in row["reports"] if each["receipt"]]
        if report.digests in receipts:
            return True
        if any(each.startswith(report.receipt.key) for each in receipts):
            raise Conflict("This idempotency key was already used with another body.")
    if row["kind"] != report.brief.kind:
        raise Conflict(f"This id names a job of the kind {row['kind']}. Use another id.")
    if row["status"] != PENDING:
        raise Conflict("The job with this id has ended. Report new work under a new id.")
    return False


def _decide(
    app_id: str, row: Document | None, report: Report, policy: Policy, *, at_ms: int, jitter: float
) -> JobReported:
    if report.brief.kind == "fetch":
        policy = policies.BUILT_IN["none"]
    delivery = row["_id"] if row else delivery_id(new_id("msg", at_ms), app_id)
    brief = row["brief"] if row else msgspec.json.encode(report.brief)
    trigger = next_trigger(row)
    triggers = [*(each["trigger"] for each in (row["reports"] if row else ())), trigger]
    number, extra = len(triggers), triggers.count(Trigger.MANUAL)
    # A manual attempt spends none of the policy's, and one after the end earns no retry.
    is_last = row is not None and number >= row["max"]
    allowed = number if is_last else max(number, 1 + len(policy.delays_seconds) + extra)
    delay_ms = policies.retry_delay_ms(
        policy, number - extra, status_code=0, retry_after_ms=0, jitter=jitter
    )
    handover = None
    if not (report.succeeded or is_last or delay_ms is None):
        work = job_work(app_id, delivery, brief, number, Trigger.POLICY)
        handover = Handover(at_ms + delay_ms, work)
    return JobReported(
        delivery,
        new_id("atmpt", at_ms),
        app_id,
        brief,
        number,
        allowed,
        trigger,
        report.succeeded,
        msgspec.json.encode(report.result),
        report.digests,
        handover,
    )
