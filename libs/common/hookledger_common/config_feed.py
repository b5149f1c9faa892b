"""Keeps a service's `Config` up with the topic."""

import asyncio
from collections.abc import Callable

import msgspec

from hookledger_common.batching import Batcher
from hookledger_common.changes import Change, Seal
from hookledger_common.config import Config
from hookledger_common.kafka.log import Log
from hookledger_common.kafka.records import UnreadableRecord


class ConfigFeed:
    def __init__(self, log: Log, seal: Seal) -> None:
        self.config = Config()
        self.listeners: list[Callable[[Change], None]] = []
        """Each is called with every change that takes effect, once it has."""
        self._log = log
        self._seal = seal
        self._moved = asyncio.Condition()
        self._catch_ups: Batcher[None, None] = Batcher(self._reach_end, needs="Kafka")

    def catch_up(self) -> asyncio.Future[None]:
        """Done once every change acknowledged so far, by any replica, is folded."""
        return self._catch_ups.submit(None)

    async def reach(self, offset: int) -> None:
        if self.config.offset < offset:
            async with self._moved:
                await self._moved.wait_for(lambda: self.config.offset >= offset)

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._catch_ups.run())
            await self._follow()

    async def _reach_end(self, _: list[None]) -> None:
        await self.reach(await self._log.end(self._log.topics.config))

    async def _follow(self) -> None:
        async with self._log.cursor(self._log.topics.config, 0, watch="config") as cursor:
            while True:
                for record in await cursor.poll():
                    try:
                        change = self._seal.open(record.value)
                    except msgspec.DecodeError as error:
                        raise UnreadableRecord(record, error) from None
                    if self.config.fold(change, record.offset):
                        for listener in self.listeners:
                            listener(change)
                async with self._moved:
                    self._moved.notify_all()
