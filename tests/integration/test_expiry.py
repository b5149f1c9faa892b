"""What becomes of a delivery that is still waiting when its retention runs out."""

import json

import pytest

from tests.support.cluster import Cluster
from tests.support.waiting import eventually, replayed


@pytest.fixture
def cluster(servers, tmp_path):
    with Cluster(servers, tmp_path, partitions=1, retention_days=3 / 86_400) as running:
        yield running


async def test_held_delivery_expires_after_an_alert_and_can_be_replayed(hl, app, receiver):
    await hl.create_endpoint("operator", receiver.url("/alerts"), event_types=["delivery.expiring"])
    endpoint = await hl.create_endpoint(app, receiver.url(), paused=True)
    await hl.publish(app, "ping", {"n": 1})

    async def expired():
        return [row async for row in hl.deliveries(app=app, status="failed")]

    (delivery,) = await eventually(expired)
    assert (delivery.reason, delivery.attempt_count) == ("expired", 1)
    assert {request.target for request in receiver.requests} == {b"/alerts"}
    data = json.loads(receiver.requests[0].body)["data"]
    assert (data["endpointId"], data["count"]) == (endpoint.id, 1)

    await hl.update_endpoint(app, endpoint.id, paused=False)
    receiver.respond = lambda request: 500
    for _ in range(2):
        assert (await replayed(hl, {"endpoint": endpoint.id, "since": "2020-01-01"}))["queued"] == 1
    assert [r.body for r in receiver.requests if r.target == b"/"] == [b'{"n":1}'] * 2
