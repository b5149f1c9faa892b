"""Folds one partition of `attempts` into the store."""

import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from aiokafka import ConsumerRecord

from hookledger_common.bookmarks import Bookmark
from hookledger_common.events import Closing, JobReleased, JobReported, RetryRequested
from hookledger_common.kafka.cursor import Cursor
from hookledger_common.kafka.records import ATTEMPTS, first_position
from hookledger_common.runtime import Runtime
from hookledger_scheduler.requests import Requests
from hookledger_scheduler.store import Changes, Store

SERVICE = "retry-scheduler"
_CHANGES_AT_ONCE = 4000
_NotClosing = RetryRequested | JobReported | JobReleased
Concerning = Closing | _NotClosing


class Fold:
    def __init__(
        self, store: Store, requests: Requests, bookmark: Bookmark, cursor: Cursor
    ) -> None:
        self.store = store
        self.cursor = cursor
        self._bookmark = bookmark
        self._requests = requests
        self._events: dict[int, Concerning] = {}
        self._applied = cursor.offset
        self._saved_at = 0.0

    def read(self, record: ConsumerRecord) -> list[Concerning]:
        """Returns the events that concern the scheduler. A first-time success is not one."""
        events = enumerate(ATTEMPTS.events(record), first_position(record.offset))
        concerning = {
            position: event
            for position, event in events
            if (isinstance(event, Closing) and (event.ticket or event.handover))
            or isinstance(event, _NotClosing)
        }
        self._events |= concerning
        return list(concerning.values())

    async def write(self, *, save: bool = False) -> None:
        """The bookmark follows its data, about once a second."""
        # Before the next data, so that an owner who was replaced meanwhile revives no row.
        if time.monotonic() > self._saved_at + 1:
            await self._save()
        events, self._events = self._events, {}
        if events:
            await self._apply(events)
        self._applied = self.cursor.offset
        if save:
            await self._save()

    async def reach(self, end: int) -> None:
        async for record in self.cursor.read(end):
            self.read(record)
            if len(self._events) >= _CHANGES_AT_ONCE:
                await self.write()
        await self.write(save=True)

    async def _apply(self, events: dict[int, Concerning]) -> None:
        requests = {at: event for at, event in events.items() if isinstance(event, RetryRequested)}
        repeats = await self._requests.repeats(requests)
        changes = Changes()
        for position, event in events.items():
            if position not in repeats:
                changes.fold(event, position)
        await self.store.apply(changes)
        await self._requests.note_progress(requests)

    async def _save(self) -> None:
        self._saved_at = time.monotonic()
        await self._bookmark.save(attempts=self._applied)


@asynccontextmanager
async def folding(runtime: Runtime, partition: int) -> AsyncIterator[Fold]:
    bookmark = Bookmark(runtime.mongo.collections["scheduler_bookmarks"], partition)
    offset = (await bookmark.take()).get("attempts")
    store = Store(runtime.mongo, partition)
    await store.prepare()
    requests = Requests(runtime.mongo)
    await requests.prepare()
    attempts = runtime.topics.attempts_at(partition)
    async with runtime.log.cursor(attempts, offset, watch=SERVICE) as cursor:
        yield Fold(store, requests, bookmark, cursor)
