"""Query's collections, as a read-only contract for the other services."""

import asyncio
import time
from collections.abc import Iterable
from dataclasses import dataclass

from hookledger_common.batching import PATIENCE_S, promptly
from hookledger_common.clock import now_ms
from hookledger_common.errors import Unavailable
from hookledger_common.kafka.log import Log
from hookledger_common.mongo import Document, Mongo


@dataclass(frozen=True)
class Freshness:
    current: bool
    """Whether everything that was in the log when the wait began can be read."""
    as_of_ms: int
    """Everything appended before this can be read."""

    def require(self) -> None:
        if not self.current:
            raise Unavailable("The history is still catching up with the log. Try again shortly.")


class ReadModel:
    def __init__(self, mongo: Mongo, log: Log) -> None:
        self.messages = mongo.collections["messages"]
        self.deliveries = mongo.collections["deliveries"]
        self.attempts = mongo.collections["attempts"]
        self.refusals = mongo.collections["refusals"]
        self.rollups = mongo.collections["rollups"]
        self.recounts = mongo.collections["recounts"]
        self.erasures = mongo.collections["erasures"]
        self.bookmarks = mongo.collections["query_bookmarks"]
        self._log = log

    async def settle_messages(self, app_id: str) -> Freshness:
        """Waits, briefly, until every message acknowledged so far can be read."""
        partition = self._log.topics.partition_of(app_id)
        asked_ms = now_ms()
        end = await self._log.end(self._log.topics.deliveries_at(partition))
        return await self._wait({partition: {"messages": end}}, asked_ms, hurry=False)

    async def settle(self, app_id: str | None) -> Freshness:
        """The same for deliveries and attempts, of one app or of all."""
        topics = self._log.topics
        partitions: Iterable[int] = (
            [topics.partition_of(app_id)] if app_id else range(topics.partitions)
        )
        pairs = {p: (topics.deliveries_at(p), topics.attempts_at(p)) for p in partitions}
        asked_ms = now_ms()
        ends = await self._log.ends([each for pair in pairs.values() for each in pair])
        goals = {p: {"deliveries": ends[d], "attempts": ends[a]} for p, (d, a) in pairs.items()}
        return await self._wait(goals, asked_ms, hurry=True)

    async def _wait(self, goals: dict[int, Document], asked_ms: int, *, hurry: bool) -> Freshness:
        deadline = time.monotonic() + PATIENCE_S
        while not (seen := await self._look(goals, asked_ms)).current:
            if time.monotonic() > deadline:
                break
            if hurry:
                # A busy projection holds back unfinished deliveries until someone asks for them.
                wanted = {"$max": {"wanted_ms": asked_ms}}
                await self.bookmarks.update_many({"_id": {"$in": list(goals)}}, wanted)
                hurry = False
            await asyncio.sleep(0.01)
        return seen

    async def _look(self, goals: dict[int, Document], asked_ms: int) -> Freshness:
        async with promptly("MongoDB"):
            found = {b["_id"]: b async for b in self.bookmarks.find({"_id": {"$in": list(goals)}})}
        marks = [(found.get(partition, {}), goal) for partition, goal in goals.items()]
        if all(m.get(k, 0) >= end for m, goal in marks for k, end in goal.items()):
            return Freshness(True, asked_ms)
        return Freshness(False, min(mark.get("as_of_ms", 0) for mark, _ in marks))
