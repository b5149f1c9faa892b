"""Appends refused publishes to the log, at a bounded rate and out of their answers' way."""

import asyncio
import collections
import time
from contextlib import suppress

from aiokafka import ConsumerRecord
from msgspec.structs import replace
from prometheus_client import Counter

from hookledger_common.api.gate import Refused
from hookledger_common.batching import PATIENCE_S
from hookledger_common.clock import now_ms
from hookledger_common.errors import Refusal, Unavailable
from hookledger_common.events import Via
from hookledger_common.ids import IdSource
from hookledger_common.runtime import Runtime
from hookledger_ingest import refusals
from hookledger_ingest.refusals import Entry

_BURST_S = 20
_MOST_WAITING = 4000
_SURPLUS_EVERY_S = 1


class Allowance:
    """A token bucket that starts full."""

    def __init__(self, per_second: float) -> None:
        self._per_second = per_second
        self._left = self._most = per_second * _BURST_S
        self._at_s = 0.0

    def take(self, now_s: float) -> bool:
        self._left = min(self._most, self._left + (now_s - self._at_s) * self._per_second)
        self._at_s = now_s
        if granted := self._left >= 1:
            self._left -= 1
        return granted


class RefusalLog:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        # Its own, so that no accepted message waits behind a refusal.
        self._writer = runtime.writer(timeout_s=PATIENCE_S)
        self._ids = IdSource(refusals.PREFIX)
        # Apart, so that strangers cannot crowd out the refusals of those who have a key.
        rate = runtime.settings.refusals_logged_per_second
        self._of_callers, self._of_strangers = Allowance(rate), Allowance(rate)
        self._waiting: list[Entry] = []
        self._surplus: collections.Counter[tuple[int, str]] = collections.Counter()
        self._wake = asyncio.Event()
        self._refused = Counter(
            "hookledger_refusals", "Publishes refused.", ["code"], registry=runtime.registry
        )
        self._unlogged = Counter(
            "hookledger_refusals_unlogged",
            "Refusals that the publish log only counted.",
            registry=runtime.registry,
        )
        runtime.keep_running(self._run)

    def note(self, refused: Refused, via: Via, index: int | None = None) -> None:
        """Never waits. Past the rate, or if Kafka has been away for long, it only counts."""
        refusal = refused.refusal
        self._refused.labels(refusal.code).inc()
        allowance = self._of_callers if refused.caller else self._of_strangers
        if len(self._waiting) < _MOST_WAITING and allowance.take(time.monotonic()):
            self._waiting.append(refusals.of_request(self._ids.next(now_ms()), refused, via, index))
            self._wake.set()
        else:
            self._surplus[refusal.status, refusal.code] += 1
            self._unlogged.inc()

    async def append_records(self, refused: list[tuple[ConsumerRecord, Refusal]]) -> None:
        """All of them are durable on return, whatever the rate. Raises `Unavailable`."""
        await self._append([refusals.of_record(*each) for each in refused])
        for _, refusal in refused:
            self._refused.labels(refusal.code).inc()

    async def drain(self) -> None:
        """One last try, for a process that is stopping."""
        self._sum_up()
        with suppress(Unavailable):
            await self._append(list(self._waiting))

    async def _run(self) -> None:
        due_s = 0.0
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(_SURPLUS_EVERY_S):
                    await self._wake.wait()
            self._wake.clear()
            if time.monotonic() >= due_s and len(self._waiting) < _MOST_WAITING:
                self._sum_up()
                due_s = time.monotonic() + _SURPLUS_EVERY_S
            # They stay until they are durable. One that is appended twice is still one row.
            with suppress(Unavailable):
                await self._append(entries := list(self._waiting))
                del self._waiting[: len(entries)]

    def _sum_up(self) -> None:
        for (status, code), count in self._surplus.items():
            self._waiting.append(refusals.of_surplus(self._ids.next(now_ms()), status, code, count))
        self._surplus.clear()

    async def _append(self, entries: list[Entry]) -> None:
        if not entries:
            return
        config, topics = self._runtime.config, self._runtime.topics
        # An entry that missed its app would outlive that app's erasure.
        if any(entry.app and not config.find_app(entry.app) for entry in entries):
            await self._runtime.feed.catch_up()
        for entry in entries:
            app = config.find_app(entry.app)
            event = replace(entry.event, app=app.id if app else None)
            partition = topics.partition_of(event.app or event.id)
            self._writer.post(topics.deliveries_at(partition), event)
        await self._writer.flush()
