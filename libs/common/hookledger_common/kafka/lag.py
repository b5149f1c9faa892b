"""Watches that Kafka answers and that every reader keeps reading."""

import asyncio
import time

from prometheus_client import CollectorRegistry, Gauge

from hookledger_common.clock import now_ms
from hookledger_common.errors import Unavailable
from hookledger_common.health import Health
from hookledger_common.kafka.cursor import Cursor
from hookledger_common.kafka.log import Log

STALL_S = 10


class LagWatch:
    def __init__(self, log: Log, health: Health, registry: CollectorRegistry) -> None:
        self._log = log
        self._health = health
        self._stuck: dict[Cursor, tuple[int, float]] = {}
        """For each cursor that is behind: its offset, and since when it has been there."""
        self._lag = Gauge(
            "hookledger_consumer_lag_seconds",
            "How far a reader is behind the log, on its worst partition.",
            ["reader"],
            registry=registry,
        )

    async def run(self) -> None:
        while True:
            await asyncio.sleep(1)
            try:
                await self._look()
            except Unavailable:
                self._stuck.clear()
                self._health.report("kafka", "Kafka is not answering")
            else:
                self._health.report("kafka", None)

    async def _look(self) -> None:
        watched = dict(self._log.watched)
        ends = await self._log.ends(
            list({self._log.topics.config} | {c.partition for c in watched})
        )
        now = time.monotonic()
        before, self._stuck = self._stuck, {}
        lags = dict.fromkeys(watched.values(), 0.0)
        stalled = set()
        for cursor, name in watched.items():
            if cursor.offset >= ends[cursor.partition]:
                continue
            offset, since = before.get(cursor, (cursor.offset, now))
            moved = offset != cursor.offset
            self._stuck[cursor] = (cursor.offset, now if moved else since)
            # A cursor that has not moved may last have read long before it fell behind.
            lags[name] = max(lags[name], (now_ms() - cursor.at_ms) / 1000 if moved else now - since)
            if not moved and now - since > STALL_S:
                stalled.add(name)
        self._lag.clear()
        for name, lag in lags.items():
            self._lag.labels(name).set(lag)
        fault = f"{', '.join(sorted(stalled))} stopped reading" if stalled else None
        self._health.report("progress", fault)
