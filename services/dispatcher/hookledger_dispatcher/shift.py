"""One process's time as the sender for one partition."""

import asyncio

from aiokafka import ConsumerRecord

from hookledger_common.clock import now_ms
from hookledger_common.errors import Unavailable
from hookledger_common.events import AttemptStarted, DeliveryDue, MessageAccepted
from hookledger_common.kafka.cursor import Cursor
from hookledger_common.kafka.group import DISPATCHER, Lease
from hookledger_common.kafka.records import ATTEMPTS, DELIVERIES
from hookledger_common.kafka.writer import Writer
from hookledger_common.runtime import Runtime
from hookledger_common.tasks import finishing
from hookledger_dispatcher.courier import RECORD_MS, Courier
from hookledger_dispatcher.inheritance import Inheritance
from hookledger_dispatcher.jobs import Job, Window, jobs_of

_ADMITTED_AT_ONCE = 128


class Shift:
    """Commits the oldest unfinished record, with the `attempts` checkpoint as the commit's note."""

    def __init__(self, runtime: Runtime, writer: Writer, courier: Courier, lease: Lease) -> None:
        self._log = runtime.log
        self._feed = runtime.feed
        self._writer = writer
        self._courier = courier
        self._lease = lease
        self._deliveries = runtime.topics.deliveries_at(lease.partition)
        self._attempts = runtime.topics.attempts_at(lease.partition)
        self._window = Window(self._attempts)
        self._next = 0
        self._inherited_checkpoint = 0
        self._attempts_end = 0
        self._inheritance = Inheritance(0)

    async def run(self) -> None:
        await self._writer.flush()
        self._next, note = await self._log.committed(DISPATCHER, self._deliveries)
        self._inheritance = Inheritance(self._next)
        self._inherited_checkpoint = int(note or await self._log.start_of(self._attempts))
        self._attempts_end = await self._log.end(self._attempts)
        async with (
            self._log.cursor(self._attempts, self._inherited_checkpoint) as attempts,
            self._log.cursor(self._deliveries, self._next, watch=DISPATCHER) as deliveries,
        ):
            async for record in attempts.read(self._attempts_end):
                for event in ATTEMPTS.events(record):
                    self._inheritance.fold(event)
            self._lease.ready()
            try:
                async with asyncio.TaskGroup() as tasks:
                    tasks.create_task(self._settle_inheritance(attempts))
                    tasks.create_task(self._keep_committing())
                    await self._read(deliveries)
            finally:
                await finishing(self._hand_over())

    async def _read(self, cursor: Cursor) -> None:
        while True:
            await cursor.wait()
            for record in cursor.fetched():
                await self._lease.held()
                jobs = await self._open(record)
                for first in range(0, len(jobs), _ADMITTED_AT_ONCE):
                    await self._courier.room()
                    for job in jobs[first : first + _ADMITTED_AT_ONCE]:
                        self._courier.admit(job)

    async def _open(self, record: ConsumerRecord) -> list[Job]:
        """The record's jobs that are this process's to do."""
        source = record.offset
        events = [
            e for e in DELIVERIES.events(record) if isinstance(e, MessageAccepted | DeliveryDue)
        ]
        needs = (e.routed_at if isinstance(e, MessageAccepted) else e.config_offset for e in events)
        await self._feed.reach(max(needs, default=0))
        jobs = [job for event in events for job in jobs_of(event, source, self._window)]
        inherited = source <= self._inheritance.last_source
        if inherited:
            jobs = self._inheritance.undone(source, jobs)
        self._window.open(source, len(jobs), self._checkpoint(source))
        self._next = source + 1
        return [job for job in jobs if not self._inheritance.park(job)] if inherited else jobs

    def _checkpoint(self, source: int) -> int:
        if source <= self._inheritance.last_source:
            return self._inherited_checkpoint
        return max(self._attempts_end, self._writer.ends.get(self._attempts, 0))

    async def _settle_inheritance(self, attempts: Cursor) -> None:
        """Follows the attempts that an earlier owner may be finishing in the background."""
        # After an outage that owner may hold outcomes that it could not append until just now.
        kafka_seen_ms = now_ms()
        while self._inheritance.unsettled:
            await asyncio.sleep(0.25)
            asked_ms = now_ms()
            try:
                end = await self._log.end(self._attempts)
            except Unavailable:
                kafka_seen_ms = now_ms() + RECORD_MS
                continue
            async for record in attempts.read(end):
                for event in ATTEMPTS.events(record):
                    self._inheritance.follow(event)
            await self._lease.held()
            patient = asked_ms < kafka_seen_ms + RECORD_MS
            for job, fate in self._inheritance.settle(0 if patient else asked_ms):
                if isinstance(fate, AttemptStarted):
                    self._courier.interrupt(job, fate)
                elif fate:
                    self._window.finish(job.source)
                else:
                    self._courier.admit(job)

    async def _keep_committing(self) -> None:
        committed = None
        while True:
            await asyncio.sleep(1)
            if self._resume_at() != committed:
                committed = await self._commit()

    async def _hand_over(self) -> None:
        """The next owner must find every start of ours. Running attempts end in the background."""
        self._window.owned = False
        self._courier.lanes.drop_disowned()
        await self._writer.flush()
        await self._commit()

    def _resume_at(self) -> tuple[int, int]:
        return self._window.oldest() or (self._next, self._checkpoint(self._next))

    async def _commit(self) -> tuple[int, int]:
        offset, checkpoint = self._resume_at()
        await self._lease.commit(offset, str(checkpoint))
        return offset, checkpoint
