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
from hookledger_common.errors import Unavailable
from hookledger_common.events import RetryRequested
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
_STUCK_S = 2


class Flow:
    """Keeps a replay about a second ahead of its receivers, so that a cancel means something.

    If it is `shared` among endpoints, it stops waiting for one that is slow, paused or hanging.
    """

    def __init__(self, *, shared: bool) -> None:
        self.out: OrderedDict[str, tuple[float, str]] = OrderedDict()
        self._shared = shared
        self._stuck: set[str] = set()
        self._attempted_at: deque[float] = deque(maxlen=_MOST_AHEAD)

    def queued(self, delivery: str, endpoint: str, now: float) -> None:
        if endpoint not in self._stuck:
            self.out[delivery] = (now, endpoint)

    def attempted(self, delivery: str, now: float) -> None:
        if self.out.pop(delivery, None) is not None:
            self._attempted_at.append(now)

    def room(self, now: float) -> int:
        while self._attempted_at and self._attempted_at[0] < now - 1:
            self._attempted_at.popleft()
        too_old = now - (_STUCK_S if self._shared else _GIVE_UP_S)
        while self.out and next(iter(self.out.values()))[0] < too_old:
            _, (_, endpoint) = self.out.popitem(last=False)
            if self._shared:
                self._stuck.add(endpoint)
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
        self._settled_under: dict[str, str | None] = {}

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
                        self._flows[id_] = Flow(shared=replay.endpoint is None)
                        tasks.create_task(self._replay(replay, self._flows[id_]))
                await asyncio.sleep(0.1)

    async def _replay(self, replay: Replay, flow: Flow) -> None:
        progress = await self._requests.progress(replay.id)
        selection = Selection(self._history, self._config, replay, progress["cursor"])
        queued = progress["queued"]
        while replay.id in self._config.running_replays and (flow.out or not selection.exhausted):
            room = flow.room(began := time.monotonic())
            if selection.exhausted or not room:
                await asyncio.sleep(0.02)
                continue
            limit = min(room, max(1, int(replay.rate / 10))) if replay.rate else room
            try:
                requests = await self._take(replay, selection, limit)
            except OUTAGES as outage:
                logger.warning("Replay %s is waiting: %s", replay.id, type(outage).__name__)
                await asyncio.sleep(1)
                continue
            await self._lease.held()
            attempts = self._topics.attempts_at(self._lease.partition)
            for request in requests:
                queued += 1
                flow.queued(request.delivery, request.work.endpoint, began)
                self._writer.post(attempts, replace(request, replay=replay.id, number=queued))
            await self._writer.flush()
            if replay.rate:
                await asyncio.sleep(began + len(requests) / replay.rate - time.monotonic())
        await self._config_writer.write(lambda c: _end(c, replay.id, queued), actor="hookledger")
        del self._flows[replay.id]
        self._settled_under.pop(replay.id, None)

    async def _take(self, replay: Replay, selection: Selection, limit: int) -> list[RetryRequested]:
        """Only from a whole history: one that is being filled again would skip rows for good."""
        model, cursor = self._history.model, selection.cursor
        try:
            if replay.id not in self._settled_under:
                owner = await self._projection_owner()
                (await model.settle(replay.app)).require()
                self._settled_under[replay.id] = owner
            requests = await selection.take(limit)
            if await self._projection_owner() != self._settled_under[replay.id]:
                raise Unavailable("The history changed hands.")
        except OUTAGES:
            self._settled_under.pop(replay.id, None)
            selection.cursor, selection.exhausted = cursor, False
            raise
        return requests

    async def _projection_owner(self) -> str | None:
        bookmark = await self._history.model.bookmarks.find_one({"_id": self._lease.partition})
        return bookmark["owner"] if bookmark else None


def _end(config: Config, replay_id: str, queued: int) -> Edit:
    replay = config.replays[replay_id]
    status = "finished" if replay.status == "running" else replay.status
    ended = replace(replay, status=status, queued=queued, updated_ms=now_ms())
    return Edit((replay_id,), saved=(ended,))
