"""Keeps one partition's rows up with the log."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import asdict
from math import inf

from hookledger_common.bookmarks import Bookmark
from hookledger_common.clock import now_ms
from hookledger_common.history import tables
from hookledger_common.history.forgetting import Forgetting
from hookledger_common.runtime import Runtime
from hookledger_query import store
from hookledger_query.batch import Batch
from hookledger_query.recount import count_all
from hookledger_query.stream import Place, Stream
from hookledger_query.sweeper import Sweeper
from hookledger_query.written import Written

SERVICE = "query"

_WRITE_BYTES = 4 * 1024 * 1024
_HOLD_MS = 10_000
_HOLD_AT_MOST = 60_000
_HOLD_AT_LEAST = 64
"""Fewer than this are written at once: the updates cost little, and readers need not wait."""
# The least that a turn of up to so many bytes takes. Its round trips cost the same for any size.
_TURNS_S = ((8 * 1024, 0.03), (256 * 1024, 0.15), (inf, 0.3))
_CELLS_FOLLOWING = 100_000
_CELLS_REBUILDING = 2_000_000


class Projection:
    def __init__(
        self, runtime: Runtime, bookmark: Bookmark, stream: Stream, *, is_last: bool
    ) -> None:
        self._runtime = runtime
        self._is_last = is_last
        self._model = runtime.read_model
        self._bookmark = bookmark
        self._stream = stream
        self._batch = Batch()
        self._forgetting = Forgetting(runtime.config, runtime.settings)
        self._wanted_ms = 0
        self.written = Written(_CELLS_FOLLOWING)

    async def follow(self) -> None:
        while True:
            began = time.monotonic()
            size = await self._turn()
            least_s = next(seconds for limit, seconds in _TURNS_S if size <= limit)
            await asyncio.sleep(began + least_s - time.monotonic())
            if not (size > _TURNS_S[0][0] or self._batch.held):
                await self._stream.wait(1)

    async def reach(self, end: Place | None = None) -> None:
        """Writes everything before `end`, or before the end of the log.

        Rollups and retention span all partitions, so the end of the last one sees to those.
        """
        self.written = Written(_CELLS_REBUILDING)
        await self._fold(end or await self._stream.end())
        await self._write(hold=0, since_ms=0)
        if self._is_last and end is None:
            await Sweeper(self._runtime).drop_outlived()
            await count_all(self._model, self.written)

    async def _turn(self) -> int:
        size = await self._fold(await self._stream.end())
        await self._write(
            hold=_HOLD_AT_MOST if len(self._batch.held) >= _HOLD_AT_LEAST else 0,
            since_ms=max(now_ms() - _HOLD_MS, self._wanted_ms),
        )
        return size

    async def _fold(self, end: Place) -> int:
        """Returns how many bytes it read."""
        size, before = 0, self._stream.place
        async for gulp in self._stream.until(end):
            self._batch.fold(gulp, before)
            size, before = size + gulp.size, self._stream.place
            if self._batch.writes.size >= _WRITE_BYTES or len(self._batch.held) > _HOLD_AT_MOST:
                await self._write(hold=_HOLD_AT_MOST // 2, since_ms=0)
        return size

    async def _write(self, *, hold: int, since_ms: int) -> None:
        writes = self._batch.take(hold=hold, since_ms=since_ms)
        await store.write(self._model, writes, self._forgetting, self.written)
        place = self._stream.place
        resume = self._batch.oldest() or place
        saved = await self._bookmark.save(messages=place.deliveries, **asdict(resume))
        self._wanted_ms = saved.get("wanted_ms", 0)


@asynccontextmanager
async def projecting(runtime: Runtime, partition: int) -> AsyncIterator[Projection]:
    bookmark = Bookmark(runtime.read_model.bookmarks, partition)
    saved = await bookmark.take()
    await tables.prepare(runtime.read_model)
    log, topics = runtime.log, runtime.topics
    async with (
        log.cursor(topics.deliveries_at(partition), saved.get("deliveries"), watch=SERVICE) as one,
        log.cursor(topics.attempts_at(partition), saved.get("attempts"), watch=SERVICE) as other,
    ):
        stream = Stream(log, one, other, saved.get("as_of_ms", 0))
        yield Projection(runtime, bookmark, stream, is_last=partition == topics.partitions - 1)
