"""`hookledger verify`: compares MongoDB with a fresh fold of Kafka. The services may be running.

The log is folded into scratch collections as far as the real bookmarks. A row that differs there
may only be newer, so it is judged again once the scratch has reached the end of the log.
"""

import secrets
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass
from functools import partial

from hookledger_cli.refill import connected, fold_history, fold_waiting, with_progress
from hookledger_common.kafka.records import first_position
from hookledger_common.mongo import Collection, Document
from hookledger_common.runtime import Runtime
from hookledger_common.settings import Settings

Bookmarks = dict[int, Document]
Pair = tuple[Document | None, Document | None]


@dataclass(frozen=True)
class _Check:
    collection: str
    is_ahead: Callable[[Document], bool] = lambda row: False
    """Whether a row was last changed by an event past its bookmark, and may be changed again."""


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
    for partition in range(live.topics.partitions):
        written = await live.log.end(live.topics.attempts_at(partition))
        if written and not all(
            "attempts" in marks.get(partition, {}) for marks in (history, waiting)
        ):
            yield f"partition {partition}: not folded into MongoDB"
    steps = {
        "History": partial(fold_history, scratch, history),
        "Waiting deliveries": partial(fold_waiting, scratch, waiting),
    }
    await with_progress(scratch, steps)
    checks = _checks(live, history, waiting)
    suspects = [[pair async for pair in _unequal(live, scratch, check)] for check in checks]
    await fold_history(scratch)
    await fold_waiting(scratch)
    await live.feed.catch_up()
    for check, pairs in zip(checks, suspects, strict=True):
        for actual, earlier in pairs:
            row = actual or earlier or {}
            expected = await scratch.mongo.collections[check.collection].find_one(row["_id"])
            erased = row.get("endpoint", row.get("app")) in live.config.erased
            if (
                actual != expected
                and not erased
                and not _in_passing(check, actual, expected, is_new=earlier is None)
            ):
                yield f"{check.collection} {row['_id']}: {_describe(actual, expected)}"


async def _bookmarks(runtime: Runtime, owner: str) -> Bookmarks:
    return {m["_id"]: m async for m in runtime.mongo.collections[f"{owner}_bookmarks"].find()}


def _checks(live: Runtime, history: Bookmarks, waiting: Bookmarks) -> list[_Check]:
    def past(marks: Bookmarks, partition: int, position: int) -> bool:
        return position >= first_position(marks.get(partition, {}).get("attempts", 0))

    def delivery_is_ahead(row: Document) -> bool:
        partition = live.topics.partition_of(row.get("app", ""))
        return past(history, partition, row.get("position", 0))

    return [
        _Check("messages"),
        _Check("attempts"),
        _Check("deliveries", delivery_is_ahead),
        _Check("waiting", lambda row: past(waiting, row.get("partition", 0), row.get("ticket", 0))),
    ]


def _in_passing(
    check: _Check, actual: Document | None, expected: Document | None, *, is_new: bool
) -> bool:
    """Whether `actual` is a state between the bookmark and the end of the log."""
    if actual is None:
        return False
    version = "ticket" if check.collection == "waiting" else "position"
    if expected and expected.get(version, 0) <= actual.get(version, 0):
        return False
    return check.is_ahead(actual) or (is_new and expected is not None and version in actual)


async def _unequal(live: Runtime, scratch: Runtime, check: _Check) -> AsyncIterator[Pair]:
    """Walks both collections in the order of their ids."""
    ours, theirs = (_rows(r.mongo.collections[check.collection]) for r in (live, scratch))
    actual, expected = await anext(ours, None), await anext(theirs, None)
    while actual or expected:
        lowest = min(str(row["_id"]) for row in (actual, expected) if row)
        left = actual if actual and str(actual["_id"]) == lowest else None
        right = expected if expected and expected["_id"] == lowest else None
        if left != right:
            # The id is enough of what was expected, and a lost collection then takes little memory.
            yield left, right and {k: right[k] for k in ("_id", "app", "endpoint") if k in right}
        if left:
            actual = await anext(ours, None)
        if right:
            expected = await anext(theirs, None)


async def _rows(collection: Collection) -> AsyncIterator[Document]:
    async for row in collection.find(sort=[("_id", 1)]):
        yield row


def _describe(actual: Document | None, expected: Document | None) -> str:
    if actual is None:
        return "missing from MongoDB"
    if expected is None:
        return "not in Kafka"
    fields = sorted(name for name in actual | expected if actual.get(name) != expected.get(name))
    return f"differs in {', '.join(fields)}"
