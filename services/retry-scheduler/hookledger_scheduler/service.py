"""Wires the retry-scheduler together."""

from prometheus_client import Counter

from hookledger_common.config_writer import ConfigWriter
from hookledger_common.kafka.group import Lease
from hookledger_common.runtime import Runtime
from hookledger_scheduler.fold import SERVICE
from hookledger_scheduler.replaying import Replaying
from hookledger_scheduler.schedule import Schedule


class Scheduler:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._writer = runtime.writer(timeout_s=None)
        self._config_writer = ConfigWriter(runtime.feed, self._writer, runtime.seal)
        self._group = runtime.group(SERVICE, runtime.topics.attempts, self._own)
        self._releases = Counter(
            "hookledger_releases",
            "Waiting deliveries handed back to the dispatcher.",
            registry=runtime.registry,
        )

    async def run(self) -> None:
        await self._group.run(self._runtime.stopping)

    async def _own(self, lease: Lease) -> None:
        replaying = Replaying(self._runtime, self._writer, self._config_writer, lease)
        await Schedule(self._runtime, self._writer, lease, replaying, self._releases).run()
