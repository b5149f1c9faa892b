"""Wires the dispatcher together."""

import asyncio
import resource

from hookledger_common.kafka.group import DISPATCHER, Lease
from hookledger_common.runtime import Runtime
from hookledger_dispatcher.alerting import Alerting
from hookledger_dispatcher.courier import Courier
from hookledger_dispatcher.sender import Sender
from hookledger_dispatcher.shift import Shift

_OPEN_FILES = 24_576


class Dispatcher:
    def __init__(self, runtime: Runtime) -> None:
        settings = runtime.settings
        _raise_open_file_limit()
        self._runtime = runtime
        self._writer = runtime.writer(timeout_s=None)
        self._sender = Sender(
            allow_network=settings.allow_network,
            ca_file=settings.ca_file,
            dns_servers=settings.dns_servers,
        )
        self._courier = Courier(runtime, self._writer, self._sender)
        self._group = runtime.group(DISPATCHER, runtime.topics.deliveries, self._own)
        self._group.session.listeners.append(self._courier.lanes.hold_until)
        self._alerting = Alerting(runtime)

    async def run(self) -> None:
        """On a stop: hands its partitions over, lets running attempts end, and records them."""
        try:
            async with asyncio.TaskGroup() as tasks:
                for group in (self._group, *self._alerting.groups):
                    tasks.create_task(group.run(self._runtime.stopping))
            await self._courier.drain()
        finally:
            await self._sender.aclose()
            await self._courier.archive.aclose()

    async def _own(self, lease: Lease) -> None:
        await Shift(self._runtime, self._writer, self._courier, lease).run()


def _raise_open_file_limit() -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = _OPEN_FILES if hard == resource.RLIM_INFINITY else min(_OPEN_FILES, hard)
    if 0 <= soft < wanted:
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
