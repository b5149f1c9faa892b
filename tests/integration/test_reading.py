"""Lists, health, metrics and the API documents."""

import json
import socket

import httpx
import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.support.cluster import TOKEN
from tests.support.tenants import bearer, make_key
from tests.support.waiting import collect, finished


def batch(count):
    return [{"event_type": "ping", "payload": {"n": n}} for n in range(count)]


async def test_paging_shows_each_row_once_despite_inserts(hl, app):
    ids = [result.id for result in await hl.publish_batch(app, batch(120))]
    pages, params = [], {}
    while not (pages and pages[-1]["done"]):
        pages.append((await hl.http.get(f"/app/{app}/msg", params=params)).json())
        params = {"iterator": pages[-1]["iterator"]}
        await hl.publish(app, "newer", {})
    assert [len(page["data"]) for page in pages] == [50, 50, 20]
    assert [row["id"] for page in pages for row in page["data"]] == ids[::-1]

    back = await hl.http.get(f"/app/{app}/msg", params={"iterator": pages[2]["prevIterator"]})
    assert back.json()["data"] == pages[1]["data"]


async def test_timeline_and_summary_follow_app_and_status(hl, app, receiver):
    receiver.respond = lambda request: 500 if json.loads(request.body)["n"] % 3 == 0 else 200
    await hl.create_endpoint(app, receiver.url(), policy="none")
    await hl.create_endpoint(app, receiver.url(), paused=True)
    await hl.publish_batch(app, batch(9))
    await finished(hl, app, 9)

    summary = await hl.summary(app=app)
    assert (summary.total, summary.success, summary.failed, summary.pending) == (18, 6, 3, 9)
    everything = await collect(hl.deliveries(app=app, limit=4))
    assert [row.id for row in everything] == sorted((row.id for row in everything), reverse=True)
    for status in ("success", "failed", "pending"):
        rows = await collect(hl.deliveries(app=app, status=status, limit=4))
        assert rows == [row for row in everything if row.status == status]
        assert len(rows) == getattr(summary, status)
    assert "hookledger-as-of" in (await hl.http.get("/delivery")).headers


@pytest.mark.parametrize(
    "query",
    [
        *("limit=0", "iterator=$ne", "iterator=app_" + "0" * 27),
        *("status=lost", "kind=lost", "reason=lost", "format=lost", "msg=lost"),
        *("since=2027-02-30", "until=1800000000", "since=2027-01-02&until=2027-01-01"),
    ],
)
async def test_bad_query_is_named(hl, query):
    response = await hl.http.get(f"/delivery?{query}")
    assert response.status_code == 422
    assert response.json()["detail"][0]["loc"] == ["query", query.split("=")[0]]
    assert ("'lost'" in response.text) == ("lost" in query)


async def test_message_says_why_each_endpoint_did_not_get_it(hl, app, receiver):
    settings = {
        None: {"event_types": ["order.*"]},
        "switched_off": {"disabled": True},
        "event_type": {"event_types": ["user.*"]},
        "context": {"contexts": ["staging"]},
        "channel": {"channels": ["other"]},
    }
    ids = {
        why: (await hl.create_endpoint(app, receiver.url(), **s)).id for why, s in settings.items()
    }
    message = await hl.publish(app, "order.paid", {}, channels=["shop"])
    await finished(hl, app)
    ids["created_later"] = (await hl.create_endpoint(app, receiver.url())).id
    del ids[None]
    skipped = (await hl.http.get(f"/app/{app}/msg/{message.id}")).json()["skipped"]
    assert {each["reason"]: each["endpointId"] for each in skipped} == ids


async def test_sample_is_marked_and_only_operators_hear_of_the_allow_list(hl, app):
    # The tests' allow-list has IPv4's loopback alone.
    with socket.create_server(("::1", 0), family=socket.AF_INET6) as listener:
        endpoint = await hl.create_endpoint(app, f"http://[::1]:{listener.getsockname()[1]}/")
        await hl.http.post(f"/app/{app}/endpoint/{endpoint.id}/send-example", json={})
        route = f"/delivery/{(await finished(hl, app))[0].id}"
    ours = await hl.http.get(route)
    theirs = await hl.http.get(route, headers=bearer(await make_key(hl, "portal", app)))
    assert [theirs.json()[n] for n in ("test", "sample", "reason")] == [
        True,
        True,
        "blocked_address",
    ]
    assert "HOOKLEDGER_ALLOW_NETWORK" in ours.json()["hint"]
    assert "HOOKLEDGER_ALLOW_NETWORK" not in theirs.text


async def test_message_of_another_app_is_not_found(hl, app):
    message = await hl.publish((await hl.create_app("Other")).id, "ping", {})
    for route in ("msg", "attempt/msg"):
        assert (await hl.http.get(f"/app/{app}/{route}/{message.id}")).status_code == 404


async def test_metrics_count_attempts_and_need_the_token(cluster, hl, app, receiver):
    await hl.create_endpoint(app, receiver.url())
    url = cluster["dispatcher"].url + "/metrics"

    async def delivered():
        families = text_string_to_metric_families((await hl.http.get(url)).text)
        samples = [sample for family in families for sample in family.samples]
        assert all(sample.name.startswith("hookledger_") for sample in samples)
        wanted = ("hookledger_attempts_total", "delivered")
        return sum(s.value for s in samples if (s.name, s.labels.get("outcome")) == wanted)

    before = await delivered()
    await hl.publish(app, "ping", {})
    await finished(hl, app)
    assert await delivered() > before
    assert (
        await hl.http.get(url, headers={"authorization": f"Bearer x{TOKEN}"})
    ).status_code == 401


async def test_documents_and_health_are_public(cluster):
    async with httpx.AsyncClient(base_url=cluster["ingest"].url + "/api/v1") as http:
        assert (await http.get("/health")).json()["ok"]
        assert (await http.get("/app")).status_code == 401
        paths = (await http.get("/openapi.json")).json()["paths"]
        asyncapi = (await http.get("/asyncapi.json")).json()
    publish = paths["/api/v1/app/{app}/msg"]
    body = publish["post"]["requestBody"]["content"]["application/json"]["schema"]
    assert "get" in publish
    assert "eventType" in body["required"]
    assert [c["address"] for c in asyncapi["channels"].values()] == [
        cluster.topic("requests"),
        cluster.topic("job-retries"),
    ]
    (record,) = asyncapi["components"]["schemas"].values()
    assert {"app", "eventType"} <= set(record["required"])
    assert cluster.servers.kafka_bootstrap not in json.dumps(asyncapi)
