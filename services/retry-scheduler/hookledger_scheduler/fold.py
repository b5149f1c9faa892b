"""Folds one partition of `attempts` into the store."""

import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from aiokafka import ConsumerRecord

from hookledger_common.bookmarks import Bookmark
from hookledger_common.events import Closing
from hookledger_common.kafka.cursor import Cursor
from hookledger_common.kafka.records import ATTEMPTS, first_position
from hookledger_common.runtime import Runtime
from hookledger_scheduler.store import Changes, Store

SERVICE = "retry-scheduler"
_CHANGES_AT_ONCE = 4000


class Fold:
    def __init__(self, store: Store, bookmark: Bookmark, cursor: Cursor) -> None:
        self.store = store
        self.cursor = cursor
        self._bookmark = bookmark
        self._changes = Changes()
        self._applied = cursor.offset
        self._saved_at = 0.0

    def read(self, record: ConsumerRecord) -> list[Closing]:
        """Returns the events that concern the scheduler. A first-time success is not one."""
        concerning = []
        for position, event in enumerate(ATTEMPTS.events(record), first_position(record.offset)):
            if isinstance(event, Closing) and (event.ticket or event.handover):
                self._changes.fold(event, position)
                concerning.append(event)
        return concerning

    async def write(self, *, save: bool = False) -> None:
        """The bookmark follows its data, about once a second."""
        # Before the next data, so that an owner who was replaced meanwhile revives no row.
        if time.monotonic() > self._saved_at + 1:
            await self._save()
        changes, self._changes = self._changes, Changes()
        if changes:
            await self.store.apply(changes)
        self._applied = self.cursor.offset
        if save:
            await self._save()

    async def reach(self, end: int) -> None:
        async for record in self.cursor.read(end):
            self.read(record)
            if len(self._changes) >= _CHANGES_AT_ONCE:
                await self.write()
        await self.write(save=True)

    async def _save(self) -> None:
        self._saved_at = time.monotonic()
        await self._bookmark.save(attempts=self._applied)


@asynccontextmanager
async def folding(runtime: Runtime, partition: int) -> AsyncIterator[Fold]:
    bookmark = Bookmark(runtime.mongo.collections["scheduler_bookmarks"], partition)
    offset = (await bookmark.take()).get("attempts")
    store = Store(runtime.mongo, partition)
    await store.prepare()
    attempts = runtime.topics.attempts_at(partition)
    async with runtime.log.cursor(attempts, offset, watch=SERVICE) as cursor:
        yield Fold(store, bookmark, cursor)
