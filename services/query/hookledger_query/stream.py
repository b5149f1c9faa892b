"""Reads a partition's two topics as one stream, in which an outcome follows its message."""

import asyncio
from collections.abc import AsyncIterator
from dataclasses import dataclass

from hookledger_common.clock import now_ms
from hookledger_common.events import AttemptEvent, DeliveryEvent, JobReported, ResponseExpunged
from hookledger_common.kafka.cursor import Cursor
from hookledger_common.kafka.log import Log
from hookledger_common.kafka.records import ATTEMPTS, DELIVERIES

_Unsourced = ResponseExpunged | JobReported


@dataclass(frozen=True, slots=True)
class Place:
    deliveries: int
    attempts: int
    as_of_ms: int
    """Everything appended before this instant lies before the two offsets."""


@dataclass(slots=True)
class Gulp:
    """One record's events."""

    size: int
    accepted: list[DeliveryEvent]
    steps: list[AttemptEvent]
    offset: int


class Stream:
    def __init__(self, log: Log, deliveries: Cursor, attempts: Cursor, as_of_ms: int) -> None:
        self.place = Place(deliveries.offset, attempts.offset, as_of_ms)
        """Where the stream stands after the last gulp that was handed out."""
        self._log = log
        self._deliveries = deliveries
        self._attempts = attempts

    async def end(self) -> Place:
        asked_ms = now_ms()
        ends = await self._log.ends([self._deliveries.partition, self._attempts.partition])
        return Place(ends[self._deliveries.partition], ends[self._attempts.partition], asked_ms)

    async def until(self, end: Place) -> AsyncIterator[Gulp]:
        """Everything before `end`.

        `attempts` sets the pace, so that even in a rebuild a message meets its outcome in memory.
        """
        async for record in self._attempts.read(end.attempts):
            steps = ATTEMPTS.events(record)
            sources = (step.source for step in steps if not isinstance(step, _Unsourced))
            async for gulp in self._accepted(max(sources, default=-1) + 1):
                yield gulp
            as_of_ms = self.place.as_of_ms
            self.place = Place(self._deliveries.offset, record.offset + 1, as_of_ms)
            yield Gulp(len(record.value), [], steps, record.offset)
        async for gulp in self._accepted(end.deliveries):
            yield gulp
        self.place = Place(self._deliveries.offset, self._attempts.offset, end.as_of_ms)

    async def wait(self, timeout_s: float) -> None:
        """Returns once either topic has more, or after the timeout."""
        async with asyncio.TaskGroup() as tasks:
            waits = [
                tasks.create_task(c.wait(timeout_s)) for c in (self._deliveries, self._attempts)
            ]
            await asyncio.wait(waits, return_when=asyncio.FIRST_COMPLETED)
            for wait in waits:
                wait.cancel()

    async def _accepted(self, until: int) -> AsyncIterator[Gulp]:
        async for record in self._deliveries.read(until):
            self.place = Place(record.offset + 1, self.place.attempts, self.place.as_of_ms)
            yield Gulp(len(record.value), DELIVERIES.events(record), [], record.offset)
