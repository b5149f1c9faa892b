"""Brings the rollups up with the rows, away from the path that a delivery takes."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence

from pymongo import ReturnDocument
from pymongo.errors import PyMongoError

from hookledger_common.clock import now_ms, to_datetime
from hookledger_common.history import tallies
from hookledger_common.history.changes import Changes, uncounted
from hookledger_common.history.rollups import (
    DAYS,
    SPANS_MS,
    Node,
    Rollups,
    add,
    all_time,
    pack,
)
from hookledger_common.read_model import ReadModel
from hookledger_query.written import Written

Sources = Callable[[], Awaitable[Sequence[Written]]]
"""Gives what was written by the projections that surely still own their partitions."""

_MOST_CELLS = 200_000
"""Keeps a node far below MongoDB's largest document."""
_NOTES_AT_ONCE = 1000
_LEAST_OPEN_MS = 60_000
"""A split node this long is not added up again and again while its time is running."""
_REST_S = (2, 10)


async def keep_counting(model: ReadModel, sources: Sources) -> None:
    """Rests for three times as long as it works, within limits."""
    while True:
        began = time.monotonic()
        try:
            if await _round(model, sources):
                continue
        except PyMongoError:
            # Health reports the outage, and the notes are still there afterwards.
            pass
        await asyncio.sleep(min(max(3 * (time.monotonic() - began), _REST_S[0]), _REST_S[1]))


async def count_all(model: ReadModel, *written: Written) -> None:
    async def sources() -> Sequence[Written]:
        return written

    while await _round(model, sources):
        pass


async def _round(model: ReadModel, sources: Sources) -> bool:
    """Returns whether there may be more notes."""
    due = model.recounts.find({"due": {"$lte": now_ms()}}, limit=_NOTES_AT_ONCE)
    if not (notes := await due.to_list(None)):
        return False
    written = await sources()
    counter = await model.rollups.find_one_and_update(
        {"_id": "round"}, {"$inc": {"n": 1}}, upsert=True, return_document=ReturnDocument.AFTER
    )
    for tally in tallies.ALL:
        changes = Changes({tick for note in notes for tick in note.get(tally.table.name, ())})
        await _Recount(Rollups(model, tally), changes, written, counter["n"]).children(all_time())
    # Last: until then, reads distrust every node above these ticks.
    await model.recounts.delete_many({"_id": {"$in": [note["_id"] for note in notes]}})
    return len(notes) == _NOTES_AT_ONCE


class _Recount:
    """Children are saved before their parent, so a node that says it is split has them."""

    def __init__(
        self, rollups: Rollups, changes: Changes, written: Sequence[Written], round_: int
    ) -> None:
        self._written = written
        self._rollups = rollups
        self._changes = changes
        self._round = round_
        self._at_ms = now_ms()

    async def children(self, parent: Node) -> list[Node]:
        level, period = parent.level + 1, parent.period
        nodes = await self._rollups.children(parent, period)
        if parent.is_split:
            stale = {s for s, n in nodes.items() if n.is_open and n.period.end_ms <= self._at_ms}
            stale.update(self._changes.children_of(parent))
        else:
            stale = set(range(period.start_ms, period.end_ms, SPANS_MS[level]))
        before = dict(nodes)
        for start_ms in sorted(stale):
            nodes[start_ms] = await self._counted(nodes.get(start_ms) or Node(level, start_ms))
        differing = (n for s, n in nodes.items() if s in stale and (s in before or n.packed != b""))
        await self._rollups.save(differing, self._round)
        return [node for node in nodes.values() if node.packed != b""]

    async def _counted(self, node: Node) -> Node:
        # A day is always split, so that counts by the hour scan nothing.
        may_be_whole = not node.is_split and node.level > DAYS
        known: tallies.Cells = {}
        for written in self._written if may_be_whole else ():
            written.add_to(known, self._rollups.tally, node.period)
        if may_be_whole and (cells := await self._rollups.scan_if_small(node, known)) is not None:
            return Node(node.level, node.start_ms, packed=pack(cells))
        children = await self.children(node)
        running = node.period.end_ms > self._at_ms and SPANS_MS[node.level] >= _LEAST_OPEN_MS
        is_open = bool(children) and (running or any(child.is_open for child in children))
        return Node(node.level, node.start_ms, True, None if is_open else _sum(children), is_open)


def _sum(nodes: list[Node]) -> bytes | None:
    total: tallies.Cells = {}
    for node in nodes:
        if node.packed is None or len(add(total, node.cells())) > _MOST_CELLS:
            return None
    return pack(total)


async def miscounts(model: ReadModel) -> AsyncIterator[str]:
    """Names each rollup that reads would trust and its rows contradict. Services may be running."""
    for tally in tallies.ALL:
        rollups, parents = Rollups(model, tally), [all_time()]
        while parents:
            parent = parents.pop()
            for node in (await rollups.children(parent, parent.period)).values():
                parents += [node] if node.is_split else []
                if await _is_wrong(model, rollups, parent, node):
                    yield f"rollups {tally.name} from {to_datetime(node.start_ms)}: miscounted"


async def _is_wrong(model: ReadModel, rollups: Rollups, parent: Node, node: Node) -> bool:
    if node.packed is None or node.packed == pack(await rollups.scan(node.period)):
        return False
    # The rows may have been ahead of their note.
    await asyncio.sleep(1)
    changes = await uncounted(model, rollups.tally.table)
    unchanged = (await rollups.children(parent, node.period)).get(node.start_ms) == node
    return unchanged and changes is not None and not changes.touch(node.period)
