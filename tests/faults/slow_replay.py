"""One outage from start to end."""

import hashlib
import json
import signal
from collections import Counter

import pytest

from tests.support.cluster import Cluster
from tests.support.receiver import Receiver
from tests.support.waiting import eventually, finished_count

COUNT = 20_000


@pytest.fixture
def cluster(servers, tmp_path):
    with Cluster(servers, tmp_path, partitions=1) as running:
        yield running


async def attempt_digests(hl, app):
    async with hl.http.stream("GET", "/attempt", params={"app": app, "format": "jsonl"}) as export:
        return {hashlib.sha256(line.encode()).digest() async for line in export.aiter_lines()}


async def test_outage_is_repaired_by_one_replay_that_survives_a_restart(cluster, hl, app, receiver):
    await hl.put_policy("brief", [0.01])
    async with Receiver(lambda request: 500) as down:
        endpoint = await hl.create_endpoint(app, down.url(), policy="brief")
        for first in range(0, COUNT, 1000):
            batch = [{"event_type": "ping", "payload": n} for n in range(first, first + 1000)]
            await hl.publish_batch(app, batch)
        await down.wait_for(2 * COUNT, within_s=240)
        await finished_count(hl, app, COUNT, within_s=120)
    before = await attempt_digests(hl, app)
    assert len(before) == 2 * COUNT

    await hl.update_endpoint(app, endpoint.id, url=receiver.url())
    body = {"endpoint": endpoint.id, "since": "2020-01-01", "useCurrentUrl": True}
    assert (await hl.http.post("/replay", json=body | {"dryRun": True})).json() == {
        "matched": COUNT
    }
    replay = (await hl.http.post("/replay", json=body)).json()
    await receiver.wait_for(COUNT // 10, within_s=60)
    await cluster["retry-scheduler"].stop(signal.SIGKILL)
    await cluster["dispatcher"].stop()
    assert len(receiver.requests) < COUNT
    for name in ("retry-scheduler", "dispatcher"):
        cluster[name].start()

    async def ended():
        shown = (await hl.http.get(f"/replay/{replay['id']}")).json()
        return shown["status"] == "finished" and shown

    await receiver.wait_for(COUNT, within_s=240)
    assert (await eventually(ended))["queued"] == COUNT
    await finished_count(hl, app, COUNT, within_s=120)
    assert (await hl.summary(app=app)).success == COUNT
    assert Counter(json.loads(request.body) for request in receiver.requests) == Counter(
        range(COUNT)
    )
    after = await attempt_digests(hl, app)
    assert (len(after), before <= after) == (3 * COUNT, True)
