"""Shares a topic's partitions among the replicas of a service."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial

from aiokafka import AIOKafkaConsumer, ConsumerRebalanceListener, OffsetAndMetadata, TopicPartition
from aiokafka.errors import KafkaError
from faststream import AckPolicy
from faststream.kafka import KafkaBroker
from pymongo.errors import PyMongoError

from hookledger_common.batching import PATIENCE_S
from hookledger_common.errors import Unavailable
from hookledger_common.health import Health
from hookledger_common.kafka.log import Log
from hookledger_common.kafka.session import Session
from hookledger_common.tasks import closing, loudly

logger = logging.getLogger(__name__)

DISPATCHER = "dispatcher"
"""Named here because the scheduler reads its commits."""

OUTAGES = (Unavailable, KafkaError, PyMongoError)
"""Errors that mean a server is away, not that the code is wrong."""


@dataclass(frozen=True)
class Lease:
    """One replica's time as the owner of one partition."""

    partition: int
    commit: Callable[[int, str], Awaitable[None]]
    """Stores an offset and a note for the next owner. One that fails only makes it read more."""
    ready: Callable[[], None]
    """Tells health that the owner has taken over."""
    held: Callable[[], Awaitable[None]]
    """Await it before acting. It waits while the partition may have gone to another replica."""


class Group(ConsumerRebalanceListener):  # type: ignore[misc]
    """Runs `own` for each partition that this replica has, and again after an outage ends it.

    On a rebalance or a stop `own` is cancelled, and the partition moves on only once it has
    returned. Owners read through cursors of their own: the group gives membership and commits.
    """

    def __init__(
        self,
        log: Log,
        health: Health,
        *,
        service: str,
        topic: str,
        session_timeout_s: float,
        own: Callable[[Lease], Awaitable[None]],
    ) -> None:
        self.session = Session(session_timeout_s)
        self._health = health
        self._service = service
        self._own = own
        self._owners: list[asyncio.Task[None]] = []
        self._dismissed: set[asyncio.Task[None]] = set()
        self._tasks = asyncio.TaskGroup()
        self._stopping = False
        self._broker = KafkaBroker(**log.connection, consumer_only=True, logger=None)
        self._subscriber = self._broker.subscriber(
            topic,
            group_id=log.topics.group(service),
            ack_policy=AckPolicy.MANUAL,
            auto_offset_reset="latest",
            listener=self,
            session_timeout_ms=int(session_timeout_s * 1000),
            heartbeat_interval_ms=int(min(session_timeout_s * 1000 / 4, 1000)),
            rebalance_timeout_ms=30_000,
        )
        health.expect(service)

    async def run(self, stopping: asyncio.Event) -> None:
        try:
            async with self._tasks:
                member = self._tasks.create_task(loudly(self._stay_a_member()))
                try:
                    await stopping.wait()
                finally:
                    self._stopping = True
                # Stopping the consumer calls no listener.
                await self._release()
                member.cancel()
        finally:
            await self._leave()

    async def on_partitions_assigned(self, assigned: set[TopicPartition]) -> None:
        self._consumer.pause(*assigned)
        self.session.joined(self._consumer)
        if not self._stopping:
            self._owners = [self._tasks.create_task(self._keep_owning(p)) for p in assigned]
            self._health.report(self._service, None)

    async def on_partitions_revoked(self, revoked: set[TopicPartition]) -> None:
        await self._release()

    @property
    def _consumer(self) -> AIOKafkaConsumer:
        return self._subscriber.consumer

    async def _stay_a_member(self) -> None:
        while True:
            try:
                await self._broker.start()
                while True:
                    await self._consumer.getmany(timeout_ms=1000)
            except KafkaError as error:
                self._health.report(self._service, f"not in its group: {type(error).__name__}")
                await self._release()
                await self._leave()
                await asyncio.sleep(0.5)

    async def _leave(self) -> None:
        await closing(self._broker.stop(), PATIENCE_S)

    async def _release(self) -> None:
        for owner in self._owners:
            # Not by `cancelling()`, which a timeout or a task group raises for a moment too.
            if owner not in self._dismissed:
                owner.cancel()
        self._dismissed = set(self._owners)
        if self._owners:
            self._health.checks[self._service] = "handing over its partitions"
            await asyncio.wait(self._owners)

    async def _keep_owning(self, partition: TopicPartition) -> None:
        name = f"{self._service}-{partition.partition}"

        async def commit(offset: int, note: str) -> None:
            try:
                async with asyncio.timeout(PATIENCE_S):
                    await self._consumer.commit({partition: OffsetAndMetadata(offset, note)})
            except (TimeoutError, KafkaError) as error:
                logger.warning("%s could not commit: %r", name, error)

        ready = partial(self._health.report, name, None)
        lease = Lease(partition.partition, commit, ready, self.session.held)
        self._health.expect(name)
        task = asyncio.current_task()
        try:
            # An outage met while cleaning up takes the place of the cancellation.
            while task not in self._dismissed and not self._stopping:
                try:
                    await lease.held()
                    await loudly(self._own(lease))
                except* OUTAGES as outage:
                    self._health.report(name, _describe(outage.exceptions[0]))
                    await asyncio.sleep(0.5)
        finally:
            self._health.forget(name)


def _describe(error: Exception) -> str:
    """A driver's own text names hosts, and health is open to all."""
    while isinstance(error, ExceptionGroup):
        error = error.exceptions[0]
    return str(error) if isinstance(error, Unavailable) else type(error).__name__
