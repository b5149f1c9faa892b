"""The three ways in, idempotency, and bad input."""

import asyncio
import codecs
import json
import secrets

import pytest

from hookledger import HookledgerError
from hookledger_common.events import PayloadExpunged, ResponseExpunged
from tests.integration.test_configuration import status_of
from tests.support.kafka import produce
from tests.support.ledger import accepted, events
from tests.support.waiting import collect, eventually, finished

MIB = 1024 * 1024
JSON = "application/json"


def message(payload=b"{}", extra=b""):
    return b'{"eventType":"ping","payload":%b%b}' % (payload, extra)


def nested(depth):
    return b"[" * depth + b"]" * depth


@pytest.mark.parametrize(
    ("body", "status", "cause"),
    [
        (b"", 422, "truncated"),
        (b'{"eventType":"ping","payload":{"a":}}', 422, "malformed"),
        (message(b'{"a":NaN}'), 422, "malformed"),
        (message(b'{"a":"\xff"}'), 422, "UTF-8"),
        (b"[]", 422, "object"),
        (b'{"payload":{}}', 422, "eventType"),
        (b'{"eventType":"ping"}', 422, "payload"),
        (b'{"eventType":"has space","payload":{}}', 422, "eventType"),
        (b'{"eventType":7,"payload":{}}', 422, "eventType"),
        (message(extra=b',"chanels":["a"]'), 422, "chanels"),
        (message(extra=b',"channels":["a b"]'), 422, "channels"),
        (message(extra=b',"deliverAt":"2999-01-01T00:00:00Z"'), 422, "14 days"),
        (message(extra=b',"payloadRetentionHours":0'), 422, "payloadRetentionHours"),
        (message(extra=b',"application":{"name":"A","uuid":"a"}'), 422, "uuid"),
        (message(extra=b',"deliverAt":"0001-01-01T00:00:00+01:00"'), 422, "1970"),
        (message(nested(129)), 422, "128"),
        (message(nested(100_000)), 422, "nest"),
        (message(b'"%b"' % (b"x" * MIB)), 413, str(MIB)),
        (message(b'"%b"' % (b"x" * 7 * MIB)), 413, "limit"),
    ],
    ids=lambda value: repr(value)[:40],
)
async def test_bad_message_is_refused_with_its_cause(hl, app, body, status, cause):
    response = await hl.http.post(f"/app/{app}/msg", content=body)
    assert response.status_code == status
    assert cause in json.dumps(response.json()["detail"])
    assert await collect(hl.messages(app)) == []


@pytest.mark.parametrize(
    "payload",
    [nested(128), b'"%b"' % (b"x" * (MIB - 2)), b'"%b"' % (b'[\\"{' * 500), b"0", b"false"],
    ids=lambda payload: repr(payload)[:20],
)
async def test_payload_within_the_limits_is_delivered(hl, app, receiver, payload):
    await hl.create_endpoint(app, receiver.url())
    await hl.publish(app, "ping", payload)
    assert (await receiver.wait_for(1))[0].body == payload


async def test_body_as_people_save_it_is_the_same_message(hl, app, receiver):
    await hl.create_endpoint(app, receiver.url())
    saved = codecs.BOM_UTF8 + b'\r\n{"eventType": " ping ",\r\n "payload": {"a": 1}}\r\n'
    headers = {"content-type": "application/x-www-form-urlencoded"}
    response = await hl.http.post(f"/app/{app}/msg/", content=saved, headers=headers)
    assert (response.status_code, response.json()["eventType"]) == (202, "ping")
    assert (await receiver.wait_for(1))[0].body == b'{"a": 1}'


@pytest.mark.parametrize("route", ["msg", "msg/batch"])
async def test_unknown_app_is_named(hl, route):
    body = message() if route == "msg" else b'{"messages":[%b]}' % message()
    response = await hl.http.post(f"/app/nobody/{route}", content=body)
    assert (response.status_code, response.json()["code"]) == (404, "not_found")
    assert "nobody" in response.json()["detail"]


async def test_wrong_token_is_refused_before_the_body_is_sent(cluster, app):
    reader, writer = await asyncio.open_connection("127.0.0.1", cluster["ingest"].port)
    head = f"POST /api/v1/app/{app}/msg HTTP/1.1\r\nhost: x\r\nauthorization: Bearer wrong\r\n"
    writer.write(head.encode() + b"content-length: 100\r\n\r\n")
    assert b" 401 " in await asyncio.wait_for(reader.readline(), 10)
    writer.close()
    await writer.wait_closed()


async def test_repeated_key_gives_the_first_message(hl, app, receiver):
    await hl.create_endpoint(app, receiver.url())
    tries = (hl.publish(app, "ping", {"n": 1}, idempotency_key="k") for _ in range(8))
    answers = await asyncio.gather(*tries)
    assert all(answer == answers[0] for answer in answers)
    with pytest.raises(HookledgerError) as refused:
        await hl.publish(app, "ping", {"n": 2}, idempotency_key="k")
    assert refused.value.status == 409
    assert [m.id for m in await collect(hl.messages(app))] == [answers[0].id]
    assert (await finished(hl, app))[0].attempt_count == len(receiver.requests) == 1


async def test_key_is_scoped_to_its_app(hl, app):
    other = (await hl.create_app("Other")).id
    first, second = [await hl.publish(a, "ping", {}, idempotency_key="k") for a in (app, other)]
    assert first.id != second.id


async def test_event_id_is_unique_and_finds_its_message(hl, app):
    first = await hl.publish(app, "ping", {}, event_id="e1", idempotency_key="k")
    assert await hl.publish(app, "ping", {}, event_id="e1", idempotency_key="k") == first
    with pytest.raises(HookledgerError, match="e1") as refused:
        await hl.publish(app, "ping", {}, event_id="e1", idempotency_key="other")
    assert refused.value.status == 409
    assert await hl.get_message(app, "e1") == first
    await hl.publish(app, "ping", {}, event_id="e2", idempotency_key="other")
    assert len(await collect(hl.messages(app))) == 2


async def test_bad_message_in_a_batch_costs_its_neighbours_nothing(hl, app, receiver):
    await hl.create_endpoint(app, receiver.url())
    bad = [b"7", b'{"payload":{}}', message(nested(129)), message(b'"%b"' % (b"x" * MIB))]
    bad += [message(b'"\xff"'), message(nested(500))]
    body = b'{"messages":[%b]}' % b",".join([message(b"1"), *bad, message(b"2")])
    response = await hl.http.post(f"/app/{app}/msg/batch", content=body)
    assert response.status_code == 202
    first, *refused, last = response.json()["data"]
    assert [r["code"] for r in refused] == ["validation"] * 3 + ["too_large"] + ["validation"] * 2
    sent = {r.headers["webhook-id"]: r.body for r in await receiver.wait_for(2)}
    assert sent == {first["id"]: b"1", last["id"]: b"2"}


async def test_batch_past_its_limit_is_refused_whole(hl, app):
    with pytest.raises(HookledgerError, match="1000") as refused:
        await hl.publish_batch(app, [{"event_type": "ping", "payload": {}}] * 1001)
    assert refused.value.status == 413
    assert await collect(hl.messages(app)) == []


async def test_batch_is_accepted_once_under_its_key(hl, app):
    batch = [{"event_type": "ping", "payload": {"n": n}} for n in range(5)]
    first = await hl.publish_batch(app, batch[:3], idempotency_key="k")
    assert await hl.publish_batch(app, batch[:3], idempotency_key="k") == first
    with pytest.raises(HookledgerError) as refused:
        await hl.publish_batch(app, batch, idempotency_key="k")
    assert refused.value.status == 409
    listed = await collect(hl.messages(app, order="ascending"))
    assert [m.id for m in listed] == [result.id for result in first]


async def test_bad_kafka_record_costs_its_neighbours_nothing(cluster, hl, app, receiver):
    await hl.create_endpoint(app, receiver.url())
    ours = b',"app":"%b"' % app.encode()
    keyed = message(b"2", ours + b',"idempotencyKey":"k"')
    bad = [b"\xff", None, b"{", message(), message(extra=b',"app":"nobody-on-kafka"')]
    values = [message(b"1", ours), *bad, keyed, keyed, message(b"3", ours)]
    await produce(cluster, values, headers=[("odd", b"\xff")])

    assert sorted(request.body for request in await receiver.wait_for(3)) == [b"1", b"2", b"3"]
    await eventually(lambda: "nobody-on-kafka" in cluster["ingest"].log)
    over_http = await hl.publish(app, "ping", b"2", idempotency_key="k")
    listed = await collect(hl.messages(app, order="ascending"))
    assert [m.payload for m in listed] == [1, 2, 3]
    assert listed[1].id == over_http.id


async def test_inline_application_is_created_once(cluster, hl):
    single, batch, kafka = (secrets.token_hex(4) for _ in range(3))
    inline = {"name": "Inline", "rateLimit": None}
    other = hl.publish(single, "ping", {}, application=inline | {"uid": "another"})
    assert await status_of(other) == 422
    await asyncio.gather(*(hl.publish(single, "ping", {}, application=inline) for _ in range(2)))
    await hl.publish(single, "ping", {}, application={"name": "Ignored"})
    assert (await hl.get_app(single)).name == "Inline"
    assert len(await collect(hl.messages(single))) == 3
    fields = {"event_type": "ping", "payload": {}, "application": inline}
    assert (await hl.publish_batch(batch, [fields]))[0].id
    extra = b',"app":"%b","application":{"name":"A"}'
    await produce(cluster, [message(extra=extra % ref) for ref in (b"no uid", kafka.encode())])

    async def published():
        return (await hl.http.get(f"/app/{kafka}/msg")).json().get("data")

    await eventually(published)


async def test_publisher_key_is_named_and_creates_no_app(cluster, hl, app):
    key = await hl.http.post("/key", json={"name": "billing", "role": "publisher", "apps": [app]})
    async with cluster.client(token=key.json()["token"]) as billing:
        await billing.publish(app, "ping", {}, application={"name": "Ignored"})
        await billing.publish_batch(app, [{"event_type": "ping", "payload": {}}])
        uid = secrets.token_hex(4)
        assert await status_of(billing.publish(uid, "ping", {}, application={"name": "A"})) == 404
    await hl.publish(app, "ping", {})
    assert await status_of(hl.get_app(uid)) == 404
    assert [m.publisher for m in await accepted(cluster, app)] == ["billing", "billing", None]


async def test_shorter_retention_is_recorded(cluster, hl, app):
    for days, hours in [(None, None), (90, None), (2, None), (90, 3)]:
        await hl.publish(
            app, "ping", {}, payload_retention_period=days, payload_retention_hours=hours
        )
    kept = [each.payload_kept_ms for each in await accepted(cluster, app)]
    assert kept == [None, None, 48 * 3_600_000, 3 * 3_600_000]


async def test_only_what_exists_is_expunged(cluster, hl, app, receiver):
    await hl.create_endpoint(app, receiver.url())
    first, second = [await hl.publish(app, "ping", {}, event_id=e) for e in ("e1", "e2")]
    attempt = (await finished(hl, app, 2))[0].attempts[0].id
    other = (await hl.create_app("Other")).id
    assert await status_of(hl.expunge_payload(other, first.id)) == 404
    assert await status_of(hl.expunge_response(app, second.id, attempt)) == 404
    assert await status_of(hl.expunge_response(app, first.id, "unknown")) == 404
    await hl.expunge_payload(app, "e1")
    await hl.expunge_response(app, first.id, attempt)
    assert PayloadExpunged(app, first.id) in await events(cluster, "deliveries")
    assert ResponseExpunged(app, attempt) in await events(cluster, "attempts")


async def test_structured_cloud_event_keeps_its_bytes(cluster, hl, app, receiver):
    await hl.create_endpoint(app, receiver.url(), channels=["b"])

    def event(id_, rest, source=b"/shop"):
        head = b'"specversion":"1.0","type":"ping","channels":"a, b","traceparent":"x"'
        return b'{%b,"app":"%b","source":"%b","id":"%b",%b}' % (
            head,
            app.encode(),
            source,
            id_,
            rest,
        )

    first = event(b"1", b'"data":{"n": 1.0}')
    bad = [event(b"", b'"data":1'), event(b"8", b'"data_base64":"!"')]
    bad += [event(b"9", b'"data_base64":"/w=="'), b'{"specversion":"1.0"}']
    text = event(b"2", b'"datacontenttype":"text/csv","data":"\\ufeffa,\\"b"')
    await produce(
        cluster, [first, first, *bad, text, event(b"1", b'"data_base64":"WzFd"', b"/other")]
    )
    got = {r.body: r.headers["content-type"] for r in await receiver.wait_for(3)}
    assert got == {b'{"n": 1.0}': JSON, codecs.BOM_UTF8 + b'a,"b': "text/csv", b"[1]": JSON}
    assert len(await collect(hl.messages(app))) == 3


async def test_binary_cloud_event_keeps_its_bytes(cluster, hl, app, receiver):
    await hl.create_endpoint(app, receiver.url())
    attributes = {"specversion": "1.0", "id": "1", "source": "/shop", "type": "ping", "app": app}
    headers = [(f"ce_{name}", value.encode()) for name, value in attributes.items()]
    await produce(cluster, [b"1"], headers=headers[:-1])
    headers += [("content-type", b"application/json; charset=utf-8"), ("odd", b"\xff")]
    await produce(cluster, [b"{", b' {"n": 1.0}\n'], headers=headers)
    assert (await receiver.wait_for(1))[0].body == b' {"n": 1.0}\n'
    assert [m.payload for m in await collect(hl.messages(app))] == [{"n": 1}]


async def test_asyncapi_describes_all_three_forms(hl):
    document = (await hl.http.get("/asyncapi.json")).json()
    channel, _ = document["channels"].values()
    names = [each["$ref"].rpartition("/")[2] for each in channel["messages"].values()]
    _, structured, binary = (document["components"]["messages"][name] for name in names)
    assert "app" in structured["payload"]["required"]
    assert "ce_app" in binary["headers"]["required"]
