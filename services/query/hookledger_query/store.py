"""Writes the read model. Writing the same thing twice changes nothing."""

import asyncio

from pymongo import IndexModel, ReplaceOne

from hookledger_common.mongo import Document, insert_new
from hookledger_common.read_model import ReadModel
from hookledger_query import rows
from hookledger_query.batch import Steps, Writes

# `status` comes before `_id`, so one index both counts by status and, merged, lists them all.
BY_STATUS = [("status", 1), ("_id", 1)]
BY_APP = [("app", 1), *BY_STATUS]
BY_ENDPOINT = [("endpoint", 1), *BY_STATUS]


async def prepare(model: ReadModel) -> None:
    by_event_id = IndexModel(
        [("eventId", 1), ("app", 1)], partialFilterExpression={"eventId": {"$exists": True}}
    )
    await asyncio.gather(
        model.messages.create_indexes([IndexModel([("app", 1), ("_id", 1)]), by_event_id]),
        model.deliveries.create_indexes([IndexModel(k) for k in (BY_STATUS, BY_APP, BY_ENDPOINT)]),
        model.attempts.create_index([("endpoint", 1), ("_id", 1)]),
    )


async def write(model: ReadModel, writes: Writes) -> None:
    # In this order, so that a reader of a delivery finds its message and its attempts.
    await insert_new(model.messages, writes.messages)
    await insert_new(model.attempts, writes.attempts)
    for fresh in writes.fresh:
        _advance(fresh.row, fresh.steps)
    for index in await insert_new(model.deliveries, [fresh.row for fresh in writes.fresh]):
        again = writes.fresh[index]
        writes.steps[again.row["_id"]] += again.steps
    if writes.steps:
        await _update(model, writes.steps)


async def _update(model: ReadModel, steps: dict[str, Steps]) -> None:
    replacements = []
    found = model.deliveries.find({"_id": {"$in": list(steps)}}, batch_size=len(steps))
    for row in await found.to_list(None):
        before = row["position"]
        _advance(row, sorted(steps[row["_id"]], key=lambda step: step[1]))
        if row["position"] > before:
            older = {"_id": row["_id"], "position": {"$lt": row["position"]}}
            replacements.append(ReplaceOne(older, row))
    if replacements:
        await model.deliveries.bulk_write(replacements, ordered=False)


def _advance(row: Document, steps: Steps) -> None:
    for step, position in steps:
        rows.advance(row, step, position)
