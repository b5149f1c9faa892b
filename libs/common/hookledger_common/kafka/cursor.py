"""Reads one partition in order."""

import logging
from collections import deque
from collections.abc import AsyncIterator, Iterator

from aiokafka import AIOKafkaConsumer, ConsumerRecord, TopicPartition
from aiokafka.errors import OffsetOutOfRangeError

from hookledger_common.settings import StartupError

logger = logging.getLogger(__name__)


class Cursor:
    """Has a connection of its own, so no other partition's long poll can hold it up.

    It fetches only when asked, so a slow reader holds one fetch in memory, and a reader that
    rests between polls gets larger, cheaper ones.
    """

    def __init__(self, consumer: AIOKafkaConsumer, partition: TopicPartition, offset: int) -> None:
        self.partition = partition
        self.offset = offset
        """Of the next record to be handed out."""
        self.at_ms = 0
        """When the last record handed out was appended."""
        self._consumer = consumer
        self._fetched: deque[ConsumerRecord] = deque()
        self.seek(offset)

    def seek(self, offset: int) -> None:
        self.offset = offset
        self._fetched.clear()
        self._consumer.seek(self.partition, offset)
        self._consumer.pause(self.partition)

    async def wait(self, timeout_s: float = 1.0) -> None:
        """Returns once there is a record to hand out, or after the timeout. Safe to cancel."""
        if self._fetched:
            return
        self._consumer.resume(self.partition)
        try:
            fetched = await self._consumer.getmany(timeout_ms=timeout_s * 1000)
        except OffsetOutOfRangeError:
            await self._skip_expired()
            return
        if fetched:
            self._consumer.pause(self.partition)
            self._fetched.extend(fetched[self.partition])

    async def poll(self, timeout_s: float = 1.0) -> list[ConsumerRecord]:
        await self.wait(timeout_s)
        return list(self.fetched())

    def fetched(self) -> Iterator[ConsumerRecord]:
        """The records at hand. `offset` moves as each is taken."""
        while self._fetched:
            yield self._next()

    async def read(self, until: int) -> AsyncIterator[ConsumerRecord]:
        """Every record before offset `until`, waiting for those that are not yet written."""
        while self.offset < until:
            if self._fetched:
                yield self._next()
            else:
                await self.wait()

    def _next(self) -> ConsumerRecord:
        record = self._fetched.popleft()
        self.offset, self.at_ms = record.offset + 1, record.timestamp
        return record

    async def _skip_expired(self) -> None:
        start = (await self._consumer.beginning_offsets([self.partition]))[self.partition]
        name = f"{self.partition.topic}-{self.partition.partition}"
        if self.offset >= start:
            raise StartupError(
                f"{name} ends before offset {self.offset}, which was already read. Kafka has lost "
                "data, or is not the cluster that filled this MongoDB. Run `hookledger rebuild`."
            )
        logger.error("Offsets %d to %d of %s expired unread", self.offset, start - 1, name)
        self.seek(start)
