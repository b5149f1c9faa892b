"""The publish log, through the API."""

import asyncio
import csv
import json
import secrets
from datetime import UTC, datetime, timedelta

import bson
import pytest
from aiokafka import ConsumerRecord
from pymongo import MongoClient

from hookledger_common.errors import Invalid
from hookledger_ingest.refusal_log import Allowance
from hookledger_ingest.refusals import of_record
from tests.support.cluster import TOKEN
from tests.support.kafka import produce, records
from tests.support.tenants import bearer, make_key
from tests.support.waiting import eventually, finished

PING = {"eventType": "ping", "payload": {"n": 1}}


@pytest.fixture
def mark():
    """Text that no other test sends."""
    return secrets.token_hex(8)


async def listed(hl, **params):
    return (await hl.http.get("/publish", params=params)).raise_for_status().json()["data"]


async def logged(hl, count=1, *, holding="", **params):
    """Oldest first, once there are `count`. A refusal is logged only after its answer."""

    async def enough():
        found = [each for each in await listed(hl, **params) if holding in json.dumps(each)]
        return found[::-1] if len(found) >= count else None

    return await eventually(enough)


def fields(entry, *names):
    return tuple(entry[name] for name in names)


def stored(cluster):
    with MongoClient(cluster.servers.mongo_url) as mongo:
        return b"".join(map(bson.encode, mongo[cluster.prefix].refusals.find()))


async def test_accepted_publish_shows_its_request_whatever_its_deliveries_do(hl, app, receiver):
    receiver.respond = lambda request: 500
    await hl.update_app(app, policy="none")
    for contexts in (["staging"], ["staging", "default"], ["default"]):
        await hl.create_endpoint(app, receiver.url(), contexts=contexts)
    key = await make_key(hl, "publisher", app, name="shop")
    sent = PING | {"context": "staging", "tags": ["a"]}
    headers = bearer(key) | {"user-agent": "shop/1", "cookie": "a=b"}
    message = (await hl.http.post(f"/app/{app}/msg", json=sent, headers=headers)).json()
    (entry,) = await listed(hl, app=app)

    assert fields(entry, "id", "appId", "eventType") == (message["id"], app, "ping")
    assert entry["timestamp"] == message["timestamp"]
    assert fields(entry, "context", "publisher", "policy") == ("staging", "shop", "none")
    assert fields(entry, "statusCode", "endpointCount", "cause") == (202, 2, None)
    assert entry["headers"] == {"content-type": "application/json", "user-agent": "shop/1"}
    assert json.loads(entry["body"]) == sent

    assert {each.status for each in await finished(hl, app, 2)} == {"failed"}
    await hl.update_app(app, policy="hourly")
    assert (await hl.http.get(f"/publish/{entry['id']}")).json() == entry


async def test_each_refusal_has_its_own_entry_and_no_delivery(cluster, hl, app, receiver, mark):
    await hl.create_endpoint(app, receiver.url())
    await hl.publish(app, "ping", {}, event_id="e1")
    reader, publisher = [await make_key(hl, role, app) for role in ("reader", "publisher")]
    wrong, ours = {"authorization": f"Bearer wrong-{mark}"}, f"/app/{app}/msg"
    huge = PING | {"payload": "x" * 2**20}
    cases = [
        (ours, wrong, PING, (401, app, None, None, None)),
        (ours, bearer(reader), PING, (403, app, "ping", "default", "reader")),
        ("/app/nobody/msg", {}, PING, (404, None, "ping", "default", "operator")),
        ("/app/nobody/msg", bearer(publisher), PING, (404, None, "ping", "default", "publisher")),
        (f"/app/{app}/mgs", {}, PING, (404, app, "ping", "default", "operator")),
        (f"{ours}/bacth", bearer(publisher), {}, (404, app, None, None, "publisher")),
        ("/messages", wrong, PING, (401, None, None, None, None)),
        (ours, {}, PING | {"eventId": "e1"}, (409, app, "ping", "default", "operator")),
        (ours, {}, huge, (413, app, "ping", "default", "operator")),
        (ours, {}, PING | {"context": "a b"}, (422, app, "ping", None, "operator")),
    ]
    for path, headers, body, expected in cases:
        sent = headers | {"x-request-id": mark, "x-api-key": f"key-{mark}"}
        assert (await hl.http.post(path, json=body, headers=sent)).status_code == expected[0]
    entries = await logged(hl, len(cases), holding=mark, outcome="client_error")

    for entry, (path, _, body, expected) in zip(entries, cases, strict=True):
        assert fields(entry, "statusCode", "appId", "eventType", "context", "publisher") == expected
        assert fields(entry, "path", "policy", "endpointCount") == (f"/api/v1{path}", None, 0)
        text = json.dumps(body, separators=(",", ":"))[:4096]
        assert entry["body"] == (None if expected[0] == 401 else text)
        assert entry["bodyTruncated"] == (body is huge)
    assert len({entry["id"] for entry in entries}) == len(cases)
    assert "context" in entries[-1]["cause"]
    assert (await hl.http.get(f"/publish/{entries[0]['id']}")).json() == entries[0]
    assert (await hl.summary(app=app)).total == 1
    log = b"".join(await records(cluster, "deliveries"))
    for secret in (TOKEN, reader["token"], publisher["token"], f"wrong-{mark}", f"key-{mark}"):
        assert secret.encode() not in log


async def test_other_mistakes_stay_out_of_the_log(hl, app, mark):
    endpoint = {"url": f"https://a.test/?token={mark}", "eventTypes": ["ping"]}
    assert (await hl.http.post(f"/app/{app}/endpoints", json=endpoint)).status_code == 404
    assert (await hl.http.post(f"/app/{app}/endpoint", content=f"{{{mark}")).status_code == 422
    await hl.http.post(f"/app/{app}/msg", json={})
    assert [entry["body"] for entry in await logged(hl, app=app)] == ["{}"]


async def test_refusal_does_not_wait_for_the_body_that_the_log_wants(cluster, hl, app):
    reader, writer = await asyncio.open_connection("127.0.0.1", cluster["ingest"].port)
    head = f"POST /api/v1/app/{app}/msg HTTP/1.1\r\nhost: a\r\nauthorization: Bearer {TOKEN}\r\n"
    writer.write(f"{head}content-length: 99999999\r\n\r\n".encode())
    assert b" 413 " in await asyncio.wait_for(reader.readuntil(b"}"), 15)
    writer.close()
    await writer.wait_closed()
    (entry,) = await logged(hl, app=app)
    assert (entry["body"], entry["headers"]) == (None, {"content-length": "99999999"})


async def test_each_message_of_a_batch_has_an_entry(hl, app):
    await hl.http.post(f"/app/{app}/msg/batch", json={"messages": [PING, {"eventType": "ping"}]})
    entries = sorted(await logged(hl, 2, app=app), key=lambda entry: entry["statusCode"])
    assert [fields(each, "statusCode", "via", "batchIndex", "policy") for each in entries] == [
        (202, "batch", None, "standard"),
        (422, "batch", 1, None),
    ]
    assert entries[1]["body"] == '{"eventType":"ping"}'


async def test_bad_kafka_record_is_logged_with_its_position_and_cause(cluster, hl, app, mark):
    bad, good = ({"app": app, "eventType": "ping"} | rest for rest in ({"tags": [mark]}, PING))
    values = [b"\xff" + mark.encode(), json.dumps(bad).encode(), json.dumps(good).encode()]
    await produce(cluster, values, headers=[("authorization", b"s3cret"), ("x-request-id", b"r")])
    entries = await logged(hl, 2, holding=mark, outcome="error")
    garbage, empty = sorted(entries, key=lambda entry: entry["position"]["offset"])

    assert fields(garbage, "appId", "body", "via") == (None, f"\ufffd{mark}", "kafka")
    assert fields(empty, "appId", "publisher", "headers") == (app, None, {"x-request-id": "r"})
    assert "payload" in empty["cause"]
    offset = garbage["position"]["offset"] + 1
    position = {"topic": cluster.topic("requests"), "partition": 0, "offset": offset}
    assert empty["position"] == position
    (accepted,) = await logged(hl, app=app, outcome="success")
    assert fields(accepted, "publisher", "via") == (None, "kafka")
    assert await listed(hl, app=app, publisher="operator") == []


def test_kafka_record_that_is_read_twice_has_one_id():
    def id_at(offset):
        record = ConsumerRecord("requests", 0, offset, 1000, 1, None, None, None, 0, 0, ())
        return of_record(record, Invalid("Empty.", "body")).event.id

    assert id_at(7) == id_at(7) != id_at(8)


async def test_filters_take_several_values_and_combine(hl, receiver, mark):
    apps = [(await hl.create_app("Acme")).id for _ in range(3)]
    contexts, ids, endpoints = [f"{mark}-{n}" for n in range(3)], [], []
    for app, context in zip(apps, contexts, strict=True):
        endpoints += [(await hl.create_endpoint(app, receiver.url(), contexts=[context])).id]
        key = bearer(await make_key(hl, "publisher", app, name=context))
        for body in (PING, {"eventType": "ping"}):
            await hl.http.post(f"/app/{app}/msg", json=body | {"context": context}, headers=key)
        ids += [entry["id"] for entry in await logged(hl, 2, app=app)]
    day = datetime.fromisoformat((await listed(hl, id=ids[0]))[0]["timestamp"]).date()
    tomorrow = datetime.now(UTC).date() + timedelta(1)

    for params, expected in [
        ({"app": apps[:2]}, [0, 1, 2, 3]),
        ({"context": ",".join(contexts[1:])}, [2, 3, 4, 5]),
        ({"publisher": contexts[::2]}, [0, 1, 4, 5]),
        ({"endpoint": endpoints[:2]}, [0, 2]),
        ({"id": [ids[1], ids[4]]}, [1, 4]),
        ({"app": apps, "outcome": "success"}, [0, 2, 4]),
        ({"app": apps, "outcome": "error"}, [1, 3, 5]),
        ({"app": apps, "outcome": "client_error", "context": contexts[1]}, [3]),
        ({"app": apps, "outcome": "server_error"}, []),
        ({"app": apps[0], "outcome": ["success", "server_error"]}, [0]),
        ({"endpoint": endpoints[0], "publisher": contexts[1]}, []),
        ({"context": f"{mark}-absent"}, []),
        ({"id": ids[0], "since": day, "until": day}, [0]),
        ({"app": apps, "until": day - timedelta(1)}, []),
        ({"app": apps, "since": tomorrow}, []),
    ]:
        found = [entry["id"] for entry in await listed(hl, order="ascending", **params)]
        assert (params, found) == (params, [ids[index] for index in expected])


async def test_pages_and_exports_merge_both_kinds_newest_first(hl, app):
    for body in (PING, {}, {}, PING, {}):
        await hl.http.post(f"/app/{app}/msg", json=body)
    ids = [entry["id"] for entry in await logged(hl, 5, app=app)][::-1]
    assert sorted(ids, key=lambda id_: id_[4:], reverse=True) == ids

    async def page(iterator):
        params = {"app": app, "limit": 2, "iterator": iterator}
        found = (await hl.http.get("/publish", params=params)).json()
        return found | {"ids": [entry["id"] for entry in found["data"]]}

    first = await page("")
    newest = await hl.publish(app, "ping", {})
    second = await page(first["iterator"])
    last = await page(second["iterator"])
    assert (first["ids"] + second["ids"] + last["ids"], last["done"]) == (ids, True)
    assert (await page(second["prevIterator"]))["ids"] == first["ids"]
    export = await hl.http.get("/publish", params={"app": app, "format": "csv"})
    assert [row["id"] for row in csv.DictReader(export.text.splitlines())] == [newest.id, *ids]


@pytest.mark.parametrize(
    ("params", "status", "named"),
    [
        ({"outcome": "success,fine"}, 422, "fine"),
        ({"app": "nobody"}, 404, "nobody"),
        ({"endpoint": "nowhere"}, 404, "nowhere"),
        ({"iterator": "dlv_" + "0" * 43}, 422, "iterator"),
        ({"since": "2027-01-02", "until": "2027-01-01"}, 422, "since"),
    ],
)
async def test_bad_filter_is_refused_by_name(hl, params, status, named):
    response = await hl.http.get("/publish", params=params)
    assert (response.status_code, named in response.text) == (status, True)


async def test_long_body_is_whole_only_by_id(hl, app):
    message = await hl.publish(app, "ping", "x" * 5000)
    (entry,) = await listed(hl, app=app)
    assert (len(entry["body"]), entry["bodyTruncated"]) == (4096, True)
    whole = (await hl.http.get(f"/publish/{message.id}")).json()
    assert json.loads(whole["body"])["payload"] == "x" * 5000


async def test_expunged_payload_leaves_its_entry_and_those_that_repeat_it(cluster, hl, app, mark):
    body = {"eventType": "ping", "eventId": "e1", "payload": mark}
    for _ in range(2):
        await hl.http.post(f"/app/{app}/msg", json=body)
    await logged(hl, 2, holding=mark, app=app)
    await hl.http.delete(f"/app/{app}/msg/e1/content")
    await hl.http.post(f"/app/{app}/msg", json=body)
    accepted, *repeats = await logged(hl, 3, app=app)
    assert json.loads(accepted["body"])["payload"] == {"expired": True}
    assert [fields(each, "statusCode", "body") for each in repeats] == [(409, None)] * 2
    assert mark.encode() not in stored(cluster)


async def test_deleting_an_app_erases_its_entries(cluster, hl, app, mark):
    for body in (PING, {"payload": mark}):
        await hl.http.post(f"/app/{app}/msg", json=body)
    ids = [entry["id"] for entry in await logged(hl, 2, app=app)]
    assert mark.encode() in stored(cluster)
    await hl.delete_app(app)
    assert await listed(hl, id=ids) == []
    assert (await hl.http.get(f"/publish/{ids[1]}")).status_code == 404
    await eventually(lambda: mark.encode() not in stored(cluster))


def test_allowance_refills_at_its_rate_up_to_its_burst():
    allowance = Allowance(2)
    assert sum(allowance.take(1000) for _ in range(100)) == 40
    assert sum(allowance.take(1003) for _ in range(100)) == 6


async def test_refusals_past_the_rate_are_counted_but_kafka_records_are_kept(cluster, hl, app):
    async def unlogged():
        lines = (await hl.http.get(f"{cluster['ingest'].url}/metrics")).text.splitlines()
        (line,) = (each for each in lines if each.startswith("hookledger_refusals_unlogged_total"))
        return float(line.split()[-1])

    async def accounted():
        params = {"since": since, "outcome": "error", "format": "jsonl"}
        lines = (await hl.http.get("/publish", params=params)).text.splitlines()
        entries = [json.loads(line) for line in lines]
        return entries if sum(entry["count"] for entry in entries) == 1500 + 60 else None

    since, before = datetime.now(UTC).isoformat(), await unlogged()
    for size in (1000, 500):
        answer = await hl.http.post(f"/app/{app}/msg/batch", json={"messages": [{}] * size})
        assert [each["code"] for each in answer.json()["data"]] == ["validation"] * size
    await produce(cluster, [b"{}"] * 60)
    entries = await eventually(accounted)
    counted = sum(entry["count"] for entry in entries if entry["via"] is None)
    assert 0 < counted == await unlogged() - before
    assert sum(entry["via"] == "kafka" for entry in entries) == 60
