"""Jobs whose events are too old, or too closely raced, to be made through the API."""

import secrets

import msgspec
import pytest

from hookledger import Job
from hookledger_common.clock import DAY_MS, now_ms
from hookledger_common.events import Handover, JobReleased, JobReported, Trigger
from hookledger_common.health import Health
from hookledger_common.ids import delivery_id, new_id
from hookledger_common.jobs import Brief, job_work
from hookledger_common.mongo import Mongo
from hookledger_common.runtime import Runtime
from hookledger_scheduler.store import Changes, Store
from tests.support.backdating import settings_of
from tests.support.waiting import collect, eventually


def report(app, name, at_ms, *, due_ms=None, number=1, delivery=None):
    delivery = delivery or delivery_id(new_id("msg", at_ms), app)
    brief = msgspec.json.encode(Brief(name, "upload", "rss", None, None, {}))
    work = job_work(app, delivery, brief, number, Trigger.POLICY)
    head = (delivery, new_id("atmpt", at_ms), app, brief, number, 3, Trigger.INITIAL)
    return JobReported(*head, not due_ms, b"null", handover=due_ms and Handover(due_ms, work))


async def test_retention_drops_an_ended_job_and_fails_a_waiting_one(cluster, hl, app):
    runtime = Runtime("test", settings_of(cluster))
    writer, old_ms = runtime.writer(timeout_s=30), now_ms() - 15 * DAY_MS
    async with runtime.running():
        partition = runtime.topics.attempts_at(runtime.topics.partition_of(app))
        writer.post(partition, report(app, "old", old_ms))
        writer.post(partition, report(app, "unanswered", old_ms, due_ms=old_ms))
        writer.post(partition, report(app, "recent", old_ms + 2 * DAY_MS))
        await writer.flush()

    await eventually(lambda: collect(hl.deliveries(app=app, status="failed")))
    rows = [(row.job_id, row.status, row.reason) for row in await collect(hl.deliveries(app=app))]
    assert rows == [("recent", "success", None), ("unanswered", "failed", "expired")]
    again = await hl.report_job(app, Job(id="old", kind="upload", subject="rss"))
    assert again.attempt_count == 1


@pytest.mark.parametrize("at_once", [1, 2, 4])
async def test_report_overrules_an_announcement_that_it_overtook(cluster, at_once):
    app = new_id("app", now_ms())
    first = report(app, "j", now_ms(), due_ms=10)
    second = report(app, "j", now_ms(), due_ms=30, number=2, delivery=first.delivery)
    announced = JobReleased(first.delivery, 0, 1, app, 1, 20)
    overtaken = JobReleased(first.delivery, 0, 2, app, 1, 40)
    events = list(enumerate([first, announced, second, overtaken], 1))
    prefix = f"race_{secrets.token_hex(4)}_"
    mongo = Mongo(settings_of(cluster), Health(), prefix)
    try:
        for start in range(0, len(events), at_once):
            changes = Changes()
            for position, event in events[start : start + at_once]:
                changes.fold(event, position)
            await Store(mongo, 0).apply(changes)
            (row,) = await mongo.collections["waiting"].find().to_list(None)
            assert row["due"] == {1: 10, 2: 20, 3: 30, 4: 30}[position]
    finally:
        await mongo.collections["waiting"].drop()
        mongo.close()
