"""Counts the rows that one projection has lately inserted. It does no input or output.

A recount takes these figures in place of a scan when they add up to the number of rows that
MongoDB has for that time. So forgetting any of them is always safe.
"""

from collections import Counter, OrderedDict
from collections.abc import Iterable

from hookledger_common.history.changes import tick_of
from hookledger_common.history.rollups import LEAVES, SPANS_MS, add
from hookledger_common.history.search import Period
from hookledger_common.history.tables import Table
from hookledger_common.history.tallies import ALL, Cells, Tally
from hookledger_common.mongo import Document

_MOST_TICKS_SUMMED = 500


class Written:
    def __init__(self, most_cells: int) -> None:
        self._most_cells = most_cells
        self._size = 0
        self._ticks: OrderedDict[tuple[Tally, int], Cells] = OrderedDict()

    def inserted(self, table: Table, rows: list[Document]) -> None:
        ticks = [tick_of(row["_id"]) for row in rows]
        for tally in (tally for tally in ALL if tally.table is table):
            for (tick, cell), count in Counter(
                zip(ticks, tally.cells_of(rows), strict=True)
            ).items():
                cells = self._ticks.setdefault((tally, tick), {})
                self._size += cell not in cells
                cells[cell] = cells.get(cell, 0) + count
        while self._size > self._most_cells:
            self._size -= len(self._ticks.popitem(last=False)[1])

    def changed(self, tally: Tally, rows: Iterable[Document]) -> None:
        for tick in {tick_of(row["_id"]) for row in rows}:
            self._size -= len(self._ticks.pop((tally, tick), ()))

    def add_to(self, total: Cells, tally: Tally, period: Period) -> None:
        ticks = range(period.start_ms, period.end_ms, SPANS_MS[LEAVES])
        for tick in ticks[:_MOST_TICKS_SUMMED]:
            add(total, self._ticks.get((tally, tick), {}).items())
