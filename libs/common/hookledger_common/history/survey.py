"""One read's walk over a tally's rollups. Where they cannot answer, it counts the rows."""

import asyncio
import sys
from collections import defaultdict
from collections.abc import AsyncIterator
from dataclasses import dataclass

from hookledger_common.history.catalogue import Sieve
from hookledger_common.history.changes import Changes
from hookledger_common.history.rollups import Node, Rollups, add, all_time
from hookledger_common.history.search import Period
from hookledger_common.history.series import series_range
from hookledger_common.history.tallies import Cells, split_cell
from hookledger_common.mongo import Document

_FEW_ROWS = 300
"""A node with no more matches than this is not worth descending into."""


@dataclass(frozen=True)
class Patch:
    """A stretch of time that may have rows that match."""

    period: Period
    cells: Cells
    surely: int
    """How many of those rows are known to lie within `period`."""
    among: int
    """How many rows there are, matching or not, where `cells` were counted."""


def in_series(cells: Cells) -> Document:
    return {"series": {"$in": list({split_cell(cell)[0] for cell in cells})}}


class Survey:
    """`changes` must be read before any node, since a recount removes its notes last."""

    def __init__(
        self, rollups: Rollups, changes: Changes | None, app: str | None, within: Period
    ) -> None:
        """`within` covers every period that will be asked about."""
        self._within = within
        self._read: dict[tuple[int, int], dict[int, Node]] = {}
        self._reading: defaultdict[tuple[int, int], asyncio.Lock] = defaultdict(asyncio.Lock)
        self._rollups = rollups
        self._changes = changes or Changes(())
        self._top = all_time() if changes else Node(0, 0)
        self._app = app

    async def count(self, period: Period, sieve: Sieve | None = None) -> Cells:
        """Right for every cell of the app that passes the sieve. It may have other cells too."""
        total: Cells = {}
        await self._add_up(total, self._top, period, sieve)
        return total

    def patches(self, period: Period, sieve: Sieve, descending: bool) -> AsyncIterator[Patch]:
        """In order. No row outside them passes the sieve."""
        return self._patches(self._top, period, sieve, descending)

    async def _add_up(self, total: Cells, node: Node, period: Period, sieve: Sieve | None) -> None:
        part = node.period & period
        if part == node.period and self._trusts(node):
            add(total, node.cells(self._app))
        elif node.is_split:
            children = await self._children(node, period)
            await asyncio.gather(*(self._add_up(total, each, period, sieve) for each in children))
        else:
            add(total, (await self._count_rows(node, part, sieve)).items())

    async def _count_rows(self, node: Node, part: Period, sieve: Sieve | None) -> Cells:
        if sieve and self._trusts(node):
            if not (cells := await sieve.sift(node.cells(self._app))):
                return {}
            return await self._rollups.scan(
                part, in_series(cells), self._rollups.tally.table.by_series
            )
        if self._app:
            # Most rows are other apps', and the index passes over those without fetching them.
            series = dict(zip(("$gte", "$lte"), series_range(self._app), strict=True))
            return await self._rollups.scan(
                part, {"series": series}, self._rollups.tally.table.by_series
            )
        return await self._rollups.scan(part)

    async def _patches(
        self, node: Node, period: Period, sieve: Sieve, descending: bool
    ) -> AsyncIterator[Patch]:
        part = node.period & period
        if self._trusts(node):
            if not (cells := await sieve.sift(node.cells(self._app))):
                return
            if not node.is_split or sum(cells.values()) <= _FEW_ROWS:
                yield Patch(part, cells, sum(cells.values()) * (part == node.period), node.total())
                return
        if node.is_split:
            for child in (await self._children(node, period))[:: -1 if descending else 1]:
                async for patch in self._patches(child, period, sieve, descending):
                    yield patch
            # A walk in order never comes back, and may be as long as the history.
            del self._read[node.level, node.start_ms], self._reading[node.level, node.start_ms]
        elif cells := await sieve.sift((every := await self._count_rows(node, part, None)).items()):
            # An app's own rows say nothing of how many others lie between them.
            among = sys.maxsize if self._app else sum(every.values())
            yield Patch(part, cells, sum(cells.values()), among)

    async def _children(self, parent: Node, period: Period) -> list[Node]:
        key = parent.level, parent.start_ms
        async with self._reading[key]:
            if key not in self._read:
                self._read[key] = await self._rollups.children(parent, self._within)
        nodes = self._read[key]
        for start_ms in self._changes.children_of(parent):
            nodes.setdefault(start_ms, Node(parent.level + 1, start_ms))
        return [nodes[start] for start in sorted(nodes) if nodes[start].period & period]

    def _trusts(self, node: Node) -> bool:
        return node.packed is not None and not self._changes.touch(node.period)
