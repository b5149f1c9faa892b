"""Releases one partition's waiting deliveries as they fall due.

Folding and releasing take turns in one loop, so the rows never change under a release. What is
out is held in memory alone: a new owner finds it again among the records that the dispatcher has
not finished.
"""

import asyncio

from prometheus_client import Counter

from hookledger_common.changes import Change
from hookledger_common.clock import now_ms
from hookledger_common.entities import Bundle, Endpoint
from hookledger_common.events import (
    AttemptFinished,
    DeliveryDue,
    JobReleased,
    JobReported,
    RetryRequested,
    Work,
)
from hookledger_common.ids import delivery_id
from hookledger_common.kafka.group import DISPATCHER, Lease
from hookledger_common.kafka.records import DELIVERIES, RECORD_BYTES
from hookledger_common.kafka.writer import Writer
from hookledger_common.runtime import Runtime
from hookledger_common.tasks import finishing
from hookledger_scheduler.expiry import Expiry
from hookledger_scheduler.fold import Concerning, Fold, folding
from hookledger_scheduler.pacing import MAX_WINDOW, Pacing
from hookledger_scheduler.replaying import Replaying
from hookledger_scheduler.sweeps import Sweeps

_NEVER_MS = 2**62
_REST_S = 0.1
"""Between polls when nothing is out, so that a stream of successes is read in large fetches."""


class Schedule:
    def __init__(
        self,
        runtime: Runtime,
        writer: Writer,
        lease: Lease,
        replaying: Replaying,
        releases: Counter,
    ) -> None:
        self._replaying = replaying
        self._runtime = runtime
        self._config = runtime.config
        self._writer = writer
        self._lease = lease
        self._releases = releases
        self._deliveries = runtime.topics.deliveries_at(lease.partition)
        self._pacing = Pacing()
        self._sweeps = Sweeps(runtime, lease.partition)
        self._switched_off = False
        self._behind = False

    async def run(self) -> None:
        self._runtime.feed.listeners.append(self._note)
        try:
            async with folding(self._runtime, self._lease.partition) as fold:
                await self._take_over(fold)
                self._lease.ready()
                expiry = Expiry(self._runtime, self._writer, fold.store)
                async with asyncio.TaskGroup() as tasks:
                    tasks.create_task(self._replaying.run())
                    while True:
                        await self._turn(fold, released=await self._release(fold, expiry))
        finally:
            self._runtime.feed.listeners.remove(self._note)
            # The next owner must find every release of ours in the log.
            await finishing(self._writer.flush())

    async def _take_over(self, fold: Fold) -> None:
        log = self._runtime.log
        # In this order: every release before `unfinished` is then closed in what gets folded.
        unfinished, _ = await log.committed(DISPATCHER, self._deliveries)
        end = await log.end(self._deliveries)
        await fold.reach(await log.end(fold.cursor.partition))
        async with log.cursor(self._deliveries, unfinished) as cursor:
            async for record in cursor.read(end):
                dues = [e for e in DELIVERIES.events(record) if isinstance(e, DeliveryDue)]
                ids = [delivery_id(due.work.message, due.work.endpoint) for due in dues]
                still_out = await fold.store.tickets(ids) if ids else ()
                for delivery, due in zip(ids, dues, strict=True):
                    if due.ticket in still_out:
                        self._pacing.released(due.work.endpoint, delivery, due.ticket, now_ms())
        async for endpoint, due_ms in fold.store.endpoints():
            self._expect(endpoint, due_ms)
            self._sweeps.start(endpoint)

    async def _turn(self, fold: Fold, *, released: bool) -> None:
        wait_s = self._pacing.rest_ms(now_ms()) / 1000
        if not (released or self._pacing.busy or self._behind):
            await asyncio.sleep(min(wait_s, _REST_S))
        records = await fold.cursor.poll(0.001 if released else wait_s)
        self._behind = sum(len(record.value) for record in records) > RECORD_BYTES
        at_ms = now_ms()
        for record in records:
            for event in fold.read(record):
                self._follow(event, at_ms)
        await fold.write()

    def _follow(self, event: Concerning, at_ms: int) -> None:
        if isinstance(event, RetryRequested):
            self._expect(event.work.endpoint, event.at_ms)
            return
        if isinstance(event, JobReleased):
            # A report may have made the row due again while it was out.
            self._expect(event.app, at_ms)
        elif handover := event.handover:
            self._expect(handover.work.endpoint, handover.due_ms)
            self._sweeps.note(handover)
        if not isinstance(event, JobReported):
            self._pacing.closed(event, at_ms)
        if isinstance(event, AttemptFinished):
            self._replaying.attempted(event.delivery)

    async def _release(self, fold: Fold, expiry: Expiry) -> bool:
        await self._lease.held()
        if self._switched_off:
            self._switched_off = False
            for endpoint in filter(self._is_off, self._pacing.endpoints()):
                self._pacing.expect(endpoint, 0)
        swept = await self._sweep() | await self._expire(expiry)
        grants = self._pacing.grants(now_ms(), self._is_paused)
        if grants or swept:
            async with asyncio.TaskGroup() as tasks:
                for endpoint, credit in grants.items():
                    tasks.create_task(self._release_from(fold, endpoint, credit))
            await self._writer.flush()
        return bool(grants) or swept

    async def _sweep(self) -> bool:
        """Releases rows whose connection is switched off, due or not, paused or not."""
        if not (endpoint := self._sweeps.next_endpoint()):
            return False
        if endpoint not in self._pacing.endpoints():
            self._sweeps.stop(endpoint)
        elif len(out := set(self._pacing.out(endpoint))) <= MAX_WINDOW:
            rows = await self._sweeps.step(endpoint)
            await self._post(endpoint, [row for row in rows if row[0] not in out])
        else:
            return False
        return True

    async def _expire(self, expiry: Expiry) -> bool:
        rows = await expiry.overdue() if self._pacing.has_room else []
        for row in rows:
            if not self._pacing.is_out(row[1]):
                await self._post(row[2].endpoint, [row])
        return bool(rows)

    async def _release_from(self, fold: Fold, endpoint: str, credit: int) -> None:
        # A switched-off endpoint's rows all go now, for the dispatcher to fail.
        until_ms = _NEVER_MS if self._is_off(endpoint) else now_ms()
        rows = await fold.store.due(
            endpoint, until_ms, limit=credit, besides=self._pacing.out(endpoint)
        )
        await self._post(endpoint, rows)
        if len(rows) < credit:
            self._pacing.drained(endpoint, await fold.store.next_due_ms(endpoint, until_ms))

    async def _post(self, endpoint: str, rows: list[tuple[str, int, Work]]) -> None:
        await self._lease.held()
        at_ms = now_ms()
        for delivery, ticket, work in rows:
            self._pacing.released(endpoint, delivery, ticket, at_ms)
            self._writer.post(self._deliveries, DeliveryDue(work, ticket, self._config.offset))
        self._releases.inc(len(rows))

    def _expect(self, endpoint: str, due_ms: int) -> None:
        self._pacing.expect(endpoint, 0 if self._is_off(endpoint) else due_ms)

    def _is_off(self, endpoint_id: str) -> bool:
        endpoint = self._config.endpoints.get(endpoint_id)
        return endpoint.disabled if endpoint else endpoint_id in self._config.erased

    def _is_paused(self, endpoint_id: str) -> bool:
        endpoint = self._config.endpoints.get(endpoint_id)
        return bool(endpoint and endpoint.paused and not endpoint.disabled)

    def _note(self, change: Change) -> None:
        disabled = (isinstance(entity, Endpoint) and entity.disabled for entity in change.saved)
        self._switched_off |= bool(change.deleted) or any(disabled)
        for entity in (*change.saved, *change.deleted):
            if isinstance(entity, Endpoint):
                self._sweeps.start(entity.id)
            elif isinstance(entity, Bundle):
                for endpoint in self._config.endpoints_of(entity.app):
                    self._sweeps.start(endpoint)
