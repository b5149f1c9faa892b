"""Fetches the payloads that were too large to travel with their retries."""

from contextlib import AsyncExitStack

from hookledger_common.events import MessageAccepted, PayloadAt, Work
from hookledger_common.kafka.cursor import Cursor
from hookledger_common.kafka.log import Log
from hookledger_common.kafka.records import DELIVERIES, RECORD_BYTES


class Archive:
    """For one caller at a time. Keeps the last record, as a backlog asks for neighbours in turn."""

    def __init__(self, log: Log) -> None:
        self._log = log
        self._open = AsyncExitStack()
        self._cursors: dict[int, Cursor] = {}
        self._place = (-1, -1)
        self._payloads: dict[str, bytes] = {}

    async def payload(self, work: Work, at: PayloadAt) -> bytes | None:
        """None if the record has left the log. Waits for as long as Kafka is away."""
        place = (self._log.topics.partition_of(work.app), at.offset)
        if place != self._place:
            self._payloads = await self._read(*place)
            self._place = place
        return self._payloads.get(work.message)

    async def aclose(self) -> None:
        await self._open.aclose()

    async def _read(self, partition: int, offset: int) -> dict[str, bytes]:
        if partition not in self._cursors:
            source = self._log.topics.deliveries_at(partition)
            opening = self._log.cursor(source, offset, fetch_bytes=RECORD_BYTES)
            self._cursors[partition] = await self._open.enter_async_context(opening)
        cursor = self._cursors[partition]
        if cursor.offset != offset:
            cursor.seek(offset)
        return {
            event.id: event.payload
            async for record in cursor.read(offset + 1)
            for event in DELIVERIES.events(record)
            if isinstance(event, MessageAccepted)
        }
