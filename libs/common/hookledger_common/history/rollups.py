"""A tally's counts, as a tree over time. This module stores it; `recount` keeps it true.

The roots are UTC days. A node is split only while it has too many rows to scan, so a quiet hour
is one document and a busy one is many.
"""

import struct
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from pymongo import DeleteOne, ReplaceOne

from hookledger_common.clock import DAY_MS
from hookledger_common.history.search import Period
from hookledger_common.history.series import series_range
from hookledger_common.history.tables import BY_ID, Index
from hookledger_common.history.tallies import Cells, Tally
from hookledger_common.ids import END_OF_TIME
from hookledger_common.mongo import Document, write_unless_duplicate
from hookledger_common.read_model import ReadModel

SPANS_MS = (END_OF_TIME, DAY_MS, 3_600_000, 240_000, 12_000, 500)
"""By level. Level 0 is all of time, and is not stored."""
DAYS, LEAVES = 1, len(SPANS_MS) - 1
SCAN_MS = 30_000
_MOST_ROWS = 4000
"""A node with more is split, so this bounds what a read scans at each end of its range."""
_FEW_ROWS = 200


@dataclass(slots=True)
class Node:
    level: int
    start_ms: int
    is_split: bool = False
    packed: bytes | None = None
    """Its cells in order, then their counts. None if only its children or its rows can tell."""
    is_open: bool = False
    """Its time was not over, so it is still to be added up."""

    @property
    def period(self) -> Period:
        return Period(self.start_ms, self.start_ms + SPANS_MS[self.level])

    def cells(self, app: str | None = None) -> Iterable[tuple[int, int]]:
        """With `app`, those that may be its."""
        cells, counts = self._columns()
        first, last = series_range(app) if app else (0, 2**63)
        start, end = bisect_left(cells, first), bisect_right(cells, last)
        return zip(cells[start:end], counts[start:end], strict=True)

    def total(self) -> int:
        return sum(self._columns()[1])

    def _columns(self) -> tuple[Sequence[int], Sequence[int]]:
        packed = self.packed or b""
        size = len(packed) // 12
        cells = struct.unpack_from(f"<{size}q", packed)
        return cells, struct.unpack_from(f"<{size}I", packed, 8 * size)


def pack(cells: Cells) -> bytes:
    order = sorted(cells)
    return struct.pack(f"<{len(order)}q{len(order)}I", *order, *map(cells.__getitem__, order))


def add(total: Cells, cells: Iterable[tuple[int, int]]) -> Cells:
    so_far = total.get
    for cell, count in cells:
        total[cell] = so_far(cell, 0) + count
    return total


def all_time() -> Node:
    return Node(0, 0, is_split=True)


class Rollups:
    def __init__(self, model: ReadModel, tally: Tally) -> None:
        self.tally = tally
        self._series: int | None = None
        self._nodes = model.rollups
        self._rows = tally.table.of(model)

    async def children(self, parent: Node, within: Period) -> dict[int, Node]:
        """Those that are stored and reach into `within`, by their start."""
        level, period = parent.level + 1, parent.period & within
        first_ms = period.start_ms - period.start_ms % SPANS_MS[level]
        ids = {"$gte": self._id(level, first_ms), "$lt": self._id(level, period.end_ms)}
        return {
            row["start"]: Node(level, row["start"], row["split"], row["packed"], row["open"])
            for row in await self._nodes.find({"_id": ids}).to_list(None)
        }

    async def scan(
        self, period: Period, where: Document | None = None, index: Index = BY_ID
    ) -> Cells:
        """Counts the rows themselves."""
        stages: list[Document] = [
            {"$match": {"_id": self.tally.table.ids_in(period), **(where or {})}},
            {"$group": {"_id": self.tally.group, "n": {"$sum": 1}}},
        ]
        found = self._rows.aggregate(stages, hint=dict(index), maxTimeMS=SCAN_MS, batchSize=10_000)
        return add({}, ((self.tally.cell_of(g["_id"]), g["n"]) for g in await found.to_list(None)))

    async def scan_if_small(self, node: Node, known: Cells) -> Cells | None:
        """None if it has too many rows, and can be split. `known` counts some of them, or all.

        A step to the next series in their index costs about as much as fetching a row, and
        counting within a series much less. So that index is used where rows outnumber series.
        """
        if total := sum(known.values()):
            if total > _MOST_ROWS and node.level < LEAVES:
                return None
            if await self._size(node.period, total) == total:
                return known
        if (size := await self._size(node.period, _FEW_ROWS)) <= _FEW_ROWS:
            return await self.scan(node.period) if size else {}
        series = await self._series_count()
        size = await self._size(node.period, series if node.level == LEAVES else _MOST_ROWS)
        if size > _MOST_ROWS and node.level < LEAVES:
            return None
        if size <= series or series > _MOST_ROWS:
            return await self.scan(node.period)
        return await self.scan(node.period, {"series": {"$gte": 0}}, self.tally.table.by_series)

    async def _size(self, period: Period, just_past: int) -> int:
        query = {"_id": self.tally.table.ids_in(period)}
        return int(await self._rows.count_documents(query, limit=just_past + 1))

    async def _series_count(self) -> int:
        if self._series is None:
            stages: list[Document] = [
                {"$sort": {"series": 1}},
                {"$group": {"_id": "$series"}},
                {"$limit": _MOST_ROWS + 1},
                {"$count": "n"},
            ]
            self._series = sum([row["n"] async for row in self._rows.aggregate(stages)])
        return self._series

    async def save(self, nodes: Iterable[Node], round_: int) -> None:
        """Deletes the empty ones. What a later round has written stays."""
        writes: list[ReplaceOne[Document] | DeleteOne] = []
        for node in nodes:
            older = {"_id": self._id(node.level, node.start_ms), "round": {"$lte": round_}}
            row = {"start": node.start_ms, "split": node.is_split, "open": node.is_open}
            row_with_counts = {**row, "packed": node.packed, "round": round_}
            is_empty = node.packed == b""
            writes.append(
                DeleteOne(older) if is_empty else ReplaceOne(older, row_with_counts, True)
            )
        await write_unless_duplicate(self._nodes, writes)

    def _id(self, level: int, start_ms: int) -> str:
        return f"{self.tally.name}:{level}:{start_ms:011x}"
