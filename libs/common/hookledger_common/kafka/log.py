"""The way in to Kafka for a process."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from typing import Any, TypeVar

from aiokafka import AIOKafkaConsumer, OffsetAndMetadata, TopicPartition
from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.errors import KafkaError

from hookledger_common.batching import PATIENCE_S, away
from hookledger_common.health import Health
from hookledger_common.kafka.cursor import Cursor
from hookledger_common.kafka.topics import Topics
from hookledger_common.settings import MIB, Settings
from hookledger_common.tasks import closing, finishing

Result = TypeVar("Result")


class Log:
    def __init__(self, settings: Settings, health: Health) -> None:
        self.topics = Topics(settings)
        self.connection: dict[str, Any] = {
            "bootstrap_servers": settings.kafka_bootstrap,
            "client_id": settings.topic_prefix,
        }
        self.watched: dict[Cursor, str] = {}
        """The cursors that must keep up with their partitions, and what each is called."""
        self._health = health
        self._admin = AIOKafkaAdminClient(**self.connection)
        # Requests on one connection are answered in turn, so this one never fetches.
        self._offsets = self._consumer()
        health.expect("kafka")

    async def start(self) -> None:
        """Waits for as long as Kafka is away, then makes and checks the topics."""
        await self._persist(self._admin.start)
        await self._persist(lambda: self.topics.ensure(self._admin))
        await self._persist(self._offsets.start)
        self._health.report("kafka", None)

    async def aclose(self) -> None:
        await self._admin.close()
        await _stop(self._offsets)

    async def ends(self, partitions: list[TopicPartition]) -> dict[TopicPartition, int]:
        """The offsets that the next records will get. Raises `Unavailable`."""
        return dict(await _promptly(self._offsets.end_offsets(partitions)))

    async def end(self, partition: TopicPartition) -> int:
        return (await self.ends([partition]))[partition]

    async def start_of(self, partition: TopicPartition) -> int:
        offsets: dict[TopicPartition, int]
        offsets = await _promptly(self._offsets.beginning_offsets([partition]))
        return offsets[partition]

    async def committed(self, service: str, partition: TopicPartition) -> tuple[int, str]:
        """Where that service will resume, and what it noted there."""
        group = self.topics.group(service)
        commits: dict[TopicPartition, OffsetAndMetadata] = await _promptly(
            self._admin.list_consumer_group_offsets(group, partitions=[partition])
        )
        if partition not in commits:
            # aiokafka drops the error of a coordinator that is still loading.
            raise away("Kafka")
        offset, note = commits[partition]
        return (offset, note) if offset >= 0 else (await self.start_of(partition), "")

    async def has_members(self, service: str) -> bool:
        (answer,) = await _promptly(
            self._admin.describe_consumer_groups([self.topics.group(service)])
        )
        return any(members for *_, members in (group[:6] for group in answer.groups))

    @asynccontextmanager
    async def cursor(
        self,
        partition: TopicPartition,
        offset: int | None,
        *,
        watch: str | None = None,
        fetch_bytes: int = MIB,
    ) -> AsyncIterator[Cursor]:
        """Reads from `offset`, or from the oldest record if that is None.

        Health fails while a cursor with a `watch` name has records to read and reads none.
        """
        if offset is None:
            offset = await self.start_of(partition)
        consumer = self._consumer(max_partition_fetch_bytes=fetch_bytes)
        try:
            await self._persist(consumer.start)
            consumer.assign([partition])
            cursor = Cursor(consumer, partition, offset)
            if watch:
                self.watched[cursor] = watch
            try:
                yield cursor
            finally:
                self.watched.pop(cursor, None)
        finally:
            await finishing(_stop(consumer))

    def _consumer(self, **options: Any) -> AIOKafkaConsumer:
        # With any other reset policy, records lost to retention would be skipped in silence.
        return AIOKafkaConsumer(
            **self.connection, **options, enable_auto_commit=False, auto_offset_reset="none"
        )

    async def _persist(self, step: Callable[[], Awaitable[None]]) -> None:
        while True:
            try:
                return await step()
            except KafkaError as error:
                self._health.report("kafka", f"waiting for Kafka: {type(error).__name__}")
                await asyncio.sleep(0.2)


async def _promptly(request: Awaitable[Result]) -> Result:
    try:
        async with asyncio.timeout(PATIENCE_S):
            return await request
    except (TimeoutError, KafkaError) as error:
        raise away("Kafka") from error


async def _stop(consumer: AIOKafkaConsumer) -> None:
    await closing(consumer.stop(), PATIENCE_S)
    # When `stop()` ends early, it leaves these two open.
    if consumer._fetcher:
        await closing(consumer._fetcher.close(), PATIENCE_S)
    await consumer._client.close()
