"""Carries out the range replays of one partition's apps.

A replay's requests are appended in order, so the last one in the log is its cursor: a new owner
neither skips nor repeats a delivery.
"""

import asyncio
import logging
import time
from collections import OrderedDict, deque

from msgspec.structs import replace

from hookledger_common.clock import now_ms
from hookledger_common.config import Config
from hookledger_common.config_writer import ConfigWriter, Edit
from hookledger_common.entities import Replay
from hookledger_common.history.history import History
from hookledger_common.history.replays import PAGE, Selection
from hookledger_common.kafka.group import OUTAGES, Lease
from hookledger_common.kafka.writer import Writer
from hookledger_common.runtime import Runtime
from hookledger_scheduler.requests import Requests

logger = logging.getLogger(__name__)

_LEAST_AHEAD = 64
_MOST_AHEAD = 8 * PAGE
_GIVE_UP_S = 300
"""A request that repeated another is never attempted, and must not hold its place for ever."""


class Flow:
    """Keeps a replay about a second ahead of its receivers, so that a cancel means something."""

    def __init__(self) -> None:
        self.out: OrderedDict[str, float] = OrderedDict()
        self._attempted_at: deque[float] = deque(maxlen=_MOST_AHEAD)

    def attempted(self, delivery: str, now: float) -> None:
        if self.out.pop(delivery, None) is not None:
            self._attempted_at.append(now)

    def room(self, now: float) -> int:
        while self._attempted_at and self._attempted_at[0] < now - 1:
            self._attempted_at.popleft()
        while self.out and next(iter(self.out.values())) < now - _GIVE_UP_S:
            self.out.popitem(last=False)
        ahead = max(_LEAST_AHEAD, len(self._attempted_at))
        free = ahead - len(self.out)
        return min(free, PAGE) if free >= min(ahead // 4, PAGE) else 0


class Replaying:
    def __init__(
        self, runtime: Runtime, writer: Writer, config_writer: ConfigWriter, lease: Lease
    ) -> None:
        self._config = runtime.config
        self._topics = runtime.topics
        self._history = History(runtime)
        self._requests = Requests(runtime.mongo)
        self._writer = writer
        self._config_writer = config_writer
        self._lease = lease
        self._flows: dict[str, Flow] = {}

    def attempted(self, delivery: str) -> None:
        for flow in self._flows.values():
            flow.attempted(delivery, time.monotonic())

    async def run(self) -> None:
        """Call once the partition is folded to its end."""
        async with asyncio.TaskGroup() as tasks:
            while True:
                for id_, replay in self._config.running_replays.items():
                    ours = self._topics.partition_of(replay.app) == self._lease.partition
                    if ours and id_ not in self._flows:
                        self._flows[id_] = Flow()
                        tasks.create_task(self._replay(replay, self._flows[id_]))
                await asyncio.sleep(0.1)

    async def _replay(self, replay: Replay, flow: Flow) -> None:
        progress = await self._requests.progress(replay.id)
        selection = Selection(self._history, self._config, replay, progress["cursor"])
        queued, settled = progress["queued"], False
        while replay.id in self._config.running_replays and (flow.out or not selection.exhausted):
            room = flow.room(began := time.monotonic())
            if selection.exhausted or not room:
                await asyncio.sleep(0.02)
                continue
            try:
                settled = settled or (await self._history.model.settle(replay.app)).current
                limit = min(room, max(1, int(replay.rate / 10))) if replay.rate else room
                requests = await selection.take(limit) if settled else []
            except OUTAGES as outage:
                logger.warning("Replay %s is waiting: %s", replay.id, type(outage).__name__)
                await asyncio.sleep(1)
                continue
            await self._lease.held()
            attempts = self._topics.attempts_at(self._lease.partition)
            for request in requests:
                queued += 1
                flow.out[request.delivery] = began
                self._writer.post(attempts, replace(request, replay=replay.id, number=queued))
            await self._writer.flush()
            if replay.rate:
                await asyncio.sleep(began + len(requests) / replay.rate - time.monotonic())
        await self._config_writer.write(lambda c: _end(c, replay.id, queued), actor="hookledger")
        del self._flows[replay.id]


def _end(config: Config, replay_id: str, queued: int) -> Edit:
    replay = config.replays[replay_id]
    status = "finished" if replay.status == "running" else replay.status
    ended = replace(replay, status=status, queued=queued, updated_ms=now_ms())
    return Edit((replay_id,), saved=(ended,))
