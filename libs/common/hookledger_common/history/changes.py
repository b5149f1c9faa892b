"""Notes of when the rows lie that have changed since rollups last counted them.

Whoever changes rows leaves a note, and never touches a count. So folding twice or dying midway
cannot make a count wrong. A note costs one small insert, however many rows it covers.
"""

from bisect import bisect_left
from collections.abc import AsyncIterator, Iterable, Iterator, Mapping
from contextlib import asynccontextmanager

from hookledger_common.clock import now_ms
from hookledger_common.history.rollups import LEAVES, SPANS_MS, Node
from hookledger_common.history.search import Period
from hookledger_common.history.tables import Table
from hookledger_common.ids import time_of
from hookledger_common.mongo import Document
from hookledger_common.read_model import ReadModel

_TICK_MS = SPANS_MS[LEAVES]
_MOST_TICKS_READ = 5000
_LONGEST_DELETE_MS = 120_000


class Changes:
    """The ticks, each as long as a leaf, whose rows the rollups may be wrong about."""

    def __init__(self, starts_ms: Iterable[int]) -> None:
        self._starts = sorted(starts_ms)

    def touch(self, period: Period) -> bool:
        return bisect_left(self._starts, period.start_ms) < bisect_left(self._starts, period.end_ms)

    def children_of(self, parent: Node) -> Iterator[int]:
        """The starts of those that have changed, stored or not."""
        starts, span_ms = self._starts, SPANS_MS[parent.level + 1]
        index = bisect_left(starts, parent.start_ms)
        while index < len(starts) and starts[index] < parent.period.end_ms:
            yield (start_ms := starts[index] - starts[index] % span_ms)
            index = bisect_left(starts, start_ms + span_ms)


async def uncounted(model: ReadModel, table: Table) -> Changes | None:
    """None if there are so many that the rollups are no help."""
    stages: list[Document] = [
        {"$unwind": f"${table.name}"},
        {"$group": {"_id": f"${table.name}"}},
        {"$limit": _MOST_TICKS_READ},
    ]
    found = await model.recounts.aggregate(stages, batchSize=_MOST_TICKS_READ).to_list(None)
    return Changes(row["_id"] for row in found) if len(found) < _MOST_TICKS_READ else None


async def note(model: ReadModel, ids: Mapping[Table, Iterable[str]]) -> None:
    """Call it after the rows are written, and before the bookmark that would skip them."""
    if ticks := {table.name: found for table in ids if (found := _ticks(ids[table]))}:
        await model.recounts.insert_one({"due": 0, **ticks})


@asynccontextmanager
async def noting(model: ReadModel, table: Table, ids: Iterable[str]) -> AsyncIterator[None]:
    """Around a delete. Nothing would find those rows again, so the note has to come first."""
    ticks = {table.name: _ticks(ids)}
    early = await model.recounts.insert_one({"due": now_ms() + _LONGEST_DELETE_MS, **ticks})
    yield
    await model.recounts.replace_one({"_id": early.inserted_id}, {"due": 0, **ticks}, upsert=True)


def tick_of(id_: str) -> int:
    return time_of(id_) // _TICK_MS * _TICK_MS


def _ticks(ids: Iterable[str]) -> list[int]:
    return list(set(map(tick_of, ids)))
