"""`hookledger rebuild` and `hookledger verify`."""

import asyncio
from contextlib import closing

from pymongo import MongoClient

from tests.faults.evidence import read_answers
from tests.support.receiver import Receiver
from tests.support.waiting import collect, eventually, finished


async def test_verify_names_each_wrong_row_and_rebuild_repairs_them(cluster, hl, app, receiver):
    async def waiting():
        rows = await collect(hl.deliveries(endpoint=late.id))
        return all(row.attempt_count for row in rows) and rows

    await hl.put_policy("tomorrow", [86_400])
    await hl.create_endpoint(app, receiver.url())
    async with Receiver(lambda request: 500) as failing:
        late = await hl.create_endpoint(app, failing.url(), policy="tomorrow")
        keyed = await hl.publish(app, "ping", {"n": 1}, idempotency_key="order-1")
        other = await hl.publish(app, "ping", {"n": 2})
        retry, _ = await eventually(waiting)
        done = next(d for d in await finished(hl, app, 2) if d.status == "success")
        before = await read_answers(hl, app)

        with closing(MongoClient(cluster.servers.mongo_url)) as mongo:
            rows = mongo[cluster.prefix]
            await scheduler_bookmark_passes(rows, retry.id)
            stopping = [r for r in cluster.replicas if r.name != "dispatcher"]
            await asyncio.gather(*(replica.stop() for replica in stopping))
            rows.deliveries.update_one({"_id": done.id}, {"$set": {"status": "failed"}})
            rows.messages.delete_one({"_id": other.id})
            rows.waiting.delete_one({"_id": retry.id})
            rows.attempts.insert_one({"_id": "atmpt_forged"})
            rows.claims.drop()
        status, output = await cluster.command("verify")
        assert status == 1
        assert {line for line in output.splitlines() if "_" in line} == {
            f"deliveries {done.id}: differs in status",
            f"messages {other.id}: missing from MongoDB",
            f"waiting {retry.id}: missing from MongoDB",
            "attempts atmpt_forged: not in Kafka",
        }

        status, output = await cluster.command("rebuild", "--yes")
        assert status == 0, output
        await asyncio.gather(*(replica.start().healthy() for replica in stopping))
        assert (await hl.publish(app, "ping", {"n": 1}, idempotency_key="order-1")).id == keyed.id
        assert await read_answers(hl, app) == before

        # Only the scheduler's rows can end these two, which switching off makes it do at once.
        await hl.update_endpoint(app, late.id, disabled=True)
        reasons = [delivery.reason for delivery in await finished(hl, app, 4)]
        assert reasons.count("switched_off") == 2
        assert (len(receiver.requests), len(failing.requests)) == (2, 2)


async def scheduler_bookmark_passes(rows, delivery):
    """Until the bookmarks pass a row, verify takes it for one that is still being written."""
    row = await eventually(lambda: rows.waiting.find_one({"_id": delivery}))
    mark = {"_id": row["partition"]}
    folded = rows.query_bookmarks.find_one(mark)["attempts"]
    await eventually(lambda: rows.scheduler_bookmarks.find_one(mark)["attempts"] >= folded)
