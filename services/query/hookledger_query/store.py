"""Writes the read model. Writing the same thing twice changes nothing."""

from functools import partial
from itertools import filterfalse
from operator import itemgetter
from typing import cast

from pymongo import ReplaceOne, UpdateOne

from hookledger_common.clock import now_ms
from hookledger_common.events import (
    AttemptFinished,
    PayloadExpunged,
    ResponseExpunged,
    RetryRequested,
)
from hookledger_common.history import rows
from hookledger_common.history.changes import note
from hookledger_common.history.forgetting import Forgetting
from hookledger_common.history.job_rows import advance_job
from hookledger_common.history.tables import ATTEMPTS, DELIVERIES, MESSAGES, REFUSALS, Table
from hookledger_common.history.tallies import OF_TABLE
from hookledger_common.mongo import Document, insert_new
from hookledger_common.read_model import ReadModel
from hookledger_query.batch import Steps, Writes
from hookledger_query.refusal_rows import refusal_row, without_lost_payloads
from hookledger_query.written import Written

_PAYLOADS_AT_ONCE = 32


async def write(model: ReadModel, writes: Writes, forgetting: Forgetting, written: Written) -> None:
    insert = partial(_insert, model, written)
    at_ms = now_ms()
    messages = [
        row if rows.has_payload(row, at_ms) else rows.without_payload(row)
        for row in writes.messages
        if not forgetting.has_erased(row)
    ]
    new = [fresh for fresh in writes.fresh if not forgetting.has_erased(fresh.row)]
    # In this order, so that a reader of a delivery finds its message and its attempts.
    await insert(MESSAGES, messages)
    attempts = [row for fresh in new for row in _advance(fresh.row, fresh.steps)]
    await insert(ATTEMPTS, attempts)
    for index in await insert(DELIVERIES, [fresh.row for fresh in new]):
        writes.steps[new[index].row["_id"]] += new[index].steps
    late = await _insert_missing(model, writes.steps, forgetting)
    moved, later_attempts = await _update(model, writes.steps, forgetting, written)
    written.changed(OF_TABLE[DELIVERIES], moved)
    refusals = list(filterfalse(forgetting.has_erased, map(refusal_row, writes.refusals)))
    await insert_new(model.refusals, await without_lost_payloads(model, refusals))
    touched = {
        REFUSALS: refusals,
        MESSAGES: messages,
        DELIVERIES: [fresh.row for fresh in new] + late + moved,
        ATTEMPTS: attempts + later_attempts,
    }
    await note(model, {table: map(itemgetter("_id"), each) for table, each in touched.items()})
    await _expunge(model, writes.payloads, writes.responses)


async def drop_payloads(model: ReadModel, query: Document) -> None:
    remaining = query | {"expunged": {"$exists": False}}
    while found := await model.messages.find(remaining, limit=_PAYLOADS_AT_ONCE).to_list(None):
        repeating = {"repeats": {"$in": [row["_id"] for row in found]}}
        await model.refusals.update_many(repeating, {"$set": {"body": None}})
        emptied = [ReplaceOne({"_id": row["_id"]}, rows.without_payload(row)) for row in found]
        await model.messages.bulk_write(emptied, ordered=False)


async def _insert_missing(
    model: ReadModel, steps: dict[str, Steps], forgetting: Forgetting
) -> list[Document]:
    requests = [
        step
        for each in steps.values()
        for step, _ in each
        if isinstance(step, RetryRequested) and step.found == "missing"
    ]
    if not requests:
        return []
    found = model.messages.find({"_id": {"$in": [request.work.message for request in requests]}})
    messages = {row["_id"]: row async for row in found}
    made = (rows.missing_row(m, r) for r in requests if (m := messages.get(r.work.message)))
    kept = list(filterfalse(forgetting.has_erased, made))
    await insert_new(model.deliveries, kept)
    return kept


async def _insert(
    model: ReadModel, written: Written, table: Table, new_rows: list[Document]
) -> list[int]:
    if not (repeats := await insert_new(table.of(model), new_rows)):
        written.inserted(table, new_rows)
    return repeats


async def _update(
    model: ReadModel, steps: dict[str, Steps], forgetting: Forgetting, written: Written
) -> tuple[list[Document], list[Document]]:
    """Returns the deliveries that may have changed state, and the attempts that were written.

    A step whose delivery has no row belongs to history that is gone.
    """
    if not steps:
        return [], []
    replacements, moved, attempts = [], [], []
    found = model.deliveries.find({"_id": {"$in": list(steps)}}, batch_size=len(steps))
    for row in filterfalse(forgetting.has_erased, await found.to_list(None)):
        before, state = row["position"], (row["status"], row.get("reason"))
        in_order = sorted(steps[row["_id"]], key=itemgetter(1))
        attempts += _advance(row, in_order)
        # Whoever applied a step before may have died without leaving a note of it.
        is_repeat = bool(in_order) and in_order[0][1] <= before
        if is_repeat or state != (row["status"], row.get("reason")):
            moved.append(row)
        if row["position"] > before:
            older = {"_id": row["_id"], "position": {"$lt": row["position"]}}
            replacements.append(ReplaceOne(older, row))
    await _insert(model, written, ATTEMPTS, attempts)
    if replacements:
        await model.deliveries.bulk_write(replacements, ordered=False)
    return moved, attempts


async def _expunge(
    model: ReadModel, payloads: list[PayloadExpunged], responses: list[ResponseExpunged]
) -> None:
    for payload in payloads:
        await drop_payloads(model, {"_id": payload.message, "app": payload.app})
    if responses:
        emptied = {"$set": {"headers": b"", "body": b"", "expunged": True}}
        updates = [UpdateOne({"_id": each.attempt, "app": each.app}, emptied) for each in responses]
        await model.attempts.bulk_write(updates, ordered=False)


def _advance(row: Document, steps: Steps) -> list[Document]:
    """Returns the rows of the attempts that these steps finish."""
    attempts = []
    for step, position in steps:
        if "job" in row:
            advance_job(row, step, position)
        else:
            rows.advance(row, cast(rows.Step, step), position)
        if isinstance(step, AttemptFinished):
            attempts.append(rows.attempt_row(step, row))
    return attempts
