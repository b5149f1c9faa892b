"""`hookledger verify`: compares MongoDB with a fresh fold of Kafka. The services may be running.

The log is folded into scratch collections as far as the real bookmarks. A row that differs there
may only be newer, so it is judged again once the scratch has reached the end of the log. A
delivery that moved in between could be in any state on the way, and is left for the next run.
"""

import secrets
from collections.abc import AsyncIterator
from dataclasses import dataclass
from functools import partial

from hookledger_cli.refill import connected, fold_history, fold_waiting, with_progress
from hookledger_common.clock import now_ms
from hookledger_common.events import JobReported, Progress
from hookledger_common.history.forgetting import Forgetting
from hookledger_common.kafka.records import ATTEMPTS
from hookledger_common.mongo import Document
from hookledger_common.runtime import Runtime
from hookledger_common.settings import Settings
from hookledger_query.recount import miscounts

Bookmarks = dict[int, Document]
_COLLECTIONS = ("messages", "attempts", "deliveries", "refusals", "waiting")


@dataclass(frozen=True, slots=True)
class _Suspect:
    collection: str
    id: object
    actual: Document | None


async def verify(settings: Settings) -> bool:
    """Prints a line for each row that differs, and returns whether none did."""
    async with (
        connected(settings) as live,
        connected(settings, collection_prefix=f"verify_{secrets.token_hex(4)}_") as scratch,
    ):
        try:
            faults = 0
            async for fault in _faults(live, scratch):
                print(fault)
                faults += 1
            count = await scratch.read_model.deliveries.estimated_document_count()
        finally:
            await scratch.mongo.drop()
    if faults:
        print(f"Differences from Kafka: {faults:,}. `hookledger rebuild` repairs them.")
    else:
        print(f"MongoDB agrees with Kafka on {count:,} deliveries.")
    return not faults


async def _faults(live: Runtime, scratch: Runtime) -> AsyncIterator[str]:
    history, waiting = [await _bookmarks(live, n) for n in ("query", "scheduler")]
    folded = {
        partition: min(marks.get(partition, {}).get("attempts", -1) for marks in (history, waiting))
        for partition in range(live.topics.partitions)
    }
    for partition, offset in folded.items():
        if offset < 0 and await live.log.end(live.topics.deliveries_at(partition)):
            yield f"partition {partition}: not folded into MongoDB"
    steps = {
        "History": partial(fold_history, scratch, history),
        "Waiting deliveries": partial(fold_waiting, scratch, waiting),
    }
    await with_progress(scratch, steps)
    suspects = [each for name in _COLLECTIONS async for each in _unequal(live, scratch, name)]
    await fold_history(scratch)
    await fold_waiting(scratch)
    moved = await _moved(live, folded, {suspect.id for suspect in suspects})
    await live.feed.catch_up()
    forgetting = Forgetting(live.config, live.settings)
    for suspect in (suspect for suspect in suspects if suspect.id not in moved):
        expected = await scratch.mongo.collections[suspect.collection].find_one({"_id": suspect.id})
        rows = (suspect.actual, expected)
        if suspect.actual != expected and not any(_is_leaving(r, forgetting) for r in rows if r):
            yield f"{suspect.collection} {suspect.id}: {_describe(*rows)}"
    async for miscount in miscounts(live.read_model):
        yield miscount


def _is_leaving(row: Document, forgetting: Forgetting) -> bool:
    """Whether query's sweeper is due to remove the row or its payload. Reads hide it already."""
    return "series" in row and forgetting.is_swept(row, now_ms())


async def _bookmarks(runtime: Runtime, owner: str) -> Bookmarks:
    return {m["_id"]: m async for m in runtime.mongo.collections[f"{owner}_bookmarks"].find()}


async def _moved(runtime: Runtime, folded: dict[int, int], among: set[object]) -> set[object]:
    """Those of these ids whose deliveries have an event at or after those `attempts` offsets."""
    moved: set[object] = set()
    for number, offset in folded.items():
        partition = runtime.topics.attempts_at(number)
        async with runtime.log.cursor(partition, offset if offset >= 0 else None) as cursor:
            async for record in cursor.read(await runtime.log.end(partition)):
                events = ATTEMPTS.events(record)
                moved |= among.intersection(
                    e.delivery for e in events if isinstance(e, Progress | JobReported)
                )
    return moved


async def _unequal(live: Runtime, scratch: Runtime, name: str) -> AsyncIterator[_Suspect]:
    """Walks both collections in the order of their ids."""
    ours, theirs = (r.mongo.collections[name].find(sort=[("_id", 1)]) for r in (live, scratch))
    actual, expected = await anext(ours, None), await anext(theirs, None)
    while actual or expected:
        lowest = min((row for row in (actual, expected) if row), key=lambda row: str(row["_id"]))
        left = actual if actual and actual["_id"] == lowest["_id"] else None
        right = expected if expected and expected["_id"] == lowest["_id"] else None
        if left != right:
            yield _Suspect(name, lowest["_id"], left)
        if left:
            actual = await anext(ours, None)
        if right:
            expected = await anext(theirs, None)


def _describe(actual: Document | None, expected: Document | None) -> str:
    if actual is None:
        return "missing from MongoDB"
    if expected is None:
        return "not in Kafka"
    fields = sorted(name for name in actual | expected if actual.get(name) != expected.get(name))
    return f"differs in {', '.join(fields)}"
