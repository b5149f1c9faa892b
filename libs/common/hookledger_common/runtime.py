"""What every service runs on."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine
from contextlib import asynccontextmanager
from typing import Any

from prometheus_client import CollectorRegistry, ProcessCollector

from hookledger_common.changes import Seal
from hookledger_common.config_feed import ConfigFeed
from hookledger_common.errors import Unavailable
from hookledger_common.health import Health
from hookledger_common.kafka.group import DISPATCHER, Group, Lease
from hookledger_common.kafka.lag import LagWatch
from hookledger_common.kafka.log import Log
from hookledger_common.kafka.writer import Writer
from hookledger_common.mongo import Mongo
from hookledger_common.read_model import ReadModel
from hookledger_common.settings import Settings, StartupError
from hookledger_common.tasks import loudly

Loop = Callable[[], Coroutine[Any, Any, None]]


class Runtime:
    """Services are built on it first, which connects to nothing. Then `running` starts it all."""

    def __init__(self, name: str, settings: Settings, *, collection_prefix: str = "") -> None:
        self.name = name
        self.settings = settings
        self.health = Health()
        self.registry = CollectorRegistry()
        self.seal = Seal(settings.encryption_key.get_secret_value())
        self.log = Log(settings, self.health)
        self.topics = self.log.topics
        self.feed = ConfigFeed(self.log, self.seal)
        self.config = self.feed.config
        self.mongo = Mongo(settings, self.health, collection_prefix)
        self.read_model = ReadModel(self.mongo, self.log)
        self.started = False
        self.stopping = asyncio.Event()
        self._loops: list[Loop] = [
            self.feed.run,
            LagWatch(self.log, self.health, self.registry).run,
        ]
        self._writers: list[Writer] = []
        if name != DISPATCHER:
            self.health.expect("mongodb")
            self.keep_running(self.mongo.watch)
        ProcessCollector(namespace="hookledger", registry=self.registry)

    def keep_running(self, loop: Loop) -> None:
        """Runs `loop` until the services have stopped. An error in it ends the process."""
        self._loops.append(loop)

    def writer(self, *, timeout_s: float | None) -> Writer:
        writer = Writer(self.topics, self.log.connection, timeout_s=timeout_s)
        self._writers.append(writer)
        self.keep_running(writer.run)
        return writer

    def group(self, service: str, topic: str, own: Callable[[Lease], Awaitable[None]]) -> Group:
        timeout_s = self.settings.session_timeout_seconds
        return Group(
            self.log,
            self.health,
            service=service,
            topic=topic,
            session_timeout_s=timeout_s,
            own=own,
        )

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Enters once Kafka is there and the config is folded, however long that takes."""
        self.health.expect("config")
        try:
            await self.log.start()
            async with asyncio.TaskGroup() as tasks:
                loops = [tasks.create_task(loudly(loop())) for loop in self._loops]
                await self._fold_config()
                self.started = True
                yield
                for loop in loops:
                    loop.cancel()
        finally:
            await self._close()

    async def _fold_config(self) -> None:
        while True:
            try:
                await self.feed.catch_up()
            except Unavailable:
                continue
            break
        topology = self.config.topology
        if topology and topology.partitions != self.topics.partitions:
            raise StartupError(
                f"{self.topics.deliveries} was resized from {topology.partitions} partitions to "
                f"{self.topics.partitions}, which moves apps away from their waiting deliveries. "
                "To grow, start a new installation under another HOOKLEDGER_TOPIC_PREFIX."
            )
        self.health.report("config", None)

    async def _close(self) -> None:
        for writer in self._writers:
            await writer.aclose()
        await self.log.aclose()
        self.mongo.close()
