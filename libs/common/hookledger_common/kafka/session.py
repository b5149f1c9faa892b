"""For how long a replica can be sure that its partitions are still its own."""

import asyncio
import time
from collections.abc import Callable

from aiokafka import AIOKafkaConsumer


class Session:
    """Kafka gives a member's partitions away no sooner than a timeout after its last heartbeat.

    A process that was frozen or cut off hears of it only later, and until then would repeat
    whatever the new owner has done meanwhile. So it goes by its own clock.
    """

    def __init__(self, timeout_s: float) -> None:
        self.listeners: list[Callable[[float], None]] = []
        """Each is told the new end of the session, on the monotonic clock."""
        self._timeout_s = timeout_s
        self._until = 0.0
        self._renewed = asyncio.Event()
        self._coordinator: object = None

    async def held(self) -> None:
        """Waits, if the session has lapsed, for a heartbeat to show that nothing was lost."""
        while time.monotonic() > self._until:
            self._renewed.clear()
            await self._renewed.wait()

    def joined(self, consumer: AIOKafkaConsumer) -> None:
        self._renew(time.monotonic())
        # aiokafka has no public way to hear of a heartbeat.
        coordinator = consumer._coordinator
        if coordinator is self._coordinator:
            return
        self._coordinator, heartbeat = coordinator, coordinator._do_heartbeat

        async def heard_heartbeat() -> bool:
            sent_at = time.monotonic()
            if answered := await heartbeat():
                self._renew(sent_at)
            return bool(answered)

        coordinator._do_heartbeat = heard_heartbeat

    def _renew(self, at: float) -> None:
        self._until = at + self._timeout_s
        self._renewed.set()
        for listener in self.listeners:
            listener(self._until)
