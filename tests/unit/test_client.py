"""What the client puts on the wire, and makes of answers that a healthy server never gives."""

from contextlib import asynccontextmanager
from datetime import UTC, datetime

import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from hookledger import Hookledger, HookledgerError

NOW = "2027-01-02T03:04:05Z"
MESSAGE = {"id": "msg_1", "eventType": "a.b", "payload": {}, "timestamp": NOW, "novel": 1}


@asynccontextmanager
async def answering(*responses):
    requests, waiting = [], list(responses)

    async def handle(request):
        requests.append((request, await request.read()))
        return waiting.pop(0)

    async with RawTestServer(handle) as server, Hookledger(str(server.make_url("/")), "t") as hl:
        yield hl, requests


async def test_payload_bytes_are_sent_untouched_and_only_top_level_fields_are_renamed():
    async with answering(web.json_response(MESSAGE, status=202)) as (hl, requests):
        message = await hl.publish(
            "shop", "a.b", b'{ "big_one": 1.10 }', idempotency_key="k", event_id={"a_b": None}
        )
    [(request, body)] = requests
    assert body == b'{"eventType":"a.b","payload":{ "big_one": 1.10 },"eventId":{"a_b":null}}'
    assert request.headers["idempotency-key"] == "k"
    assert request.headers["authorization"] == "Bearer t"
    assert message.event_type == "a.b"


async def test_batch_reports_each_message():
    results = {"data": [{"id": "msg_1"}, {"code": "validation", "detail": "no type"}]}
    async with answering(web.json_response(results, status=202)) as (hl, requests):
        good, bad = await hl.publish_batch(
            "shop", [{"event_type": "a", "payload": b"[ ]"}, {"payload": "[ ]"}]
        )
    assert requests[0][1] == b'{"messages":[{"eventType":"a","payload":[ ]},{"payload":"[ ]"}]}'
    assert (good.id, bad.id, bad.code) == ("msg_1", None, "validation")


@pytest.mark.parametrize(("uid", "sent"), [("..", "%2E%2E"), ("a/b?c#d", "a%2Fb%3Fc%23d")])
async def test_uid_cannot_name_another_resource(uid, sent):
    async with answering(web.Response(status=204)) as (hl, requests):
        await hl.delete_endpoint("shop", uid)
        with pytest.raises(ValueError, match="empty"):
            await hl.delete_endpoint("shop", "")
    assert [request.raw_path for request, _ in requests] == [f"/api/v1/app/shop/endpoint/{sent}"]


async def test_list_keeps_its_filters_from_page_to_page():
    pages = [
        web.json_response({"data": [{**MESSAGE, "id": name}], "iterator": name, "done": done})
        for name, done in [("one", False), ("two", True)]
    ]
    after = datetime(2027, 1, 2, 3, 4, 5, tzinfo=UTC)
    async with answering(*pages) as (hl, requests):
        found = [message.id async for message in hl.messages("shop", after=after, tag=None)]
    assert found == ["one", "two"]
    assert [dict(r.query) for r, _ in requests] == [
        {"after": NOW},
        {"after": NOW, "iterator": "one"},
    ]


@pytest.mark.parametrize(
    ("text", "code", "detail"),
    [
        ('{"code": "unavailable", "detail": "No Kafka."}', "unavailable", "No Kafka."),
        ("<h1>Proxy</h1>", "unexpected_response", "<h1>Proxy</h1>"),
    ],
)
async def test_refusal_carries_its_cause(text, code, detail):
    async with answering(web.Response(status=503, text=text)) as (hl, _):
        with pytest.raises(HookledgerError) as caught:
            await hl.get_app("shop")
    assert (caught.value.status, caught.value.code, caught.value.detail) == (503, code, detail)


async def test_ill_health_is_a_result():
    answer = web.json_response({"ok": False, "checks": {"kafka": "away"}}, status=503)
    async with answering(answer) as (hl, _):
        health = await hl.health()
    assert (health.ok, health.checks) == (False, {"kafka": "away"})
