"""Slack and Discord endpoints, against stand-ins."""

import json

import pytest

from tests.support.chat import as_json
from tests.support.receiver import Reply
from tests.support.waiting import eventually, finished

ITEM = {"title": "Tea & <!channel>", "link": "https://shop.test/?a=1&b=2", "summary": "@everyone"}
WAYS = [(kind, way) for kind in ("slack", "discord") for way in ("webhook", "bot")]


@pytest.fixture
def room(chat):
    return chat.room()


async def create(hl, app, **fields):
    response = await hl.http.post(f"/app/{app}/endpoint", json=fields)
    assert response.is_success, response.text
    return response.json()["id"]


async def test_each_way_makes_one_escaped_post_for_each_message(hl, app, chat):
    rooms = {way: chat.room() for way in WAYS}
    for way, room in rooms.items():
        await create(hl, app, **room.fields(*way))
    await hl.publish(app, "item.new", ITEM)
    await hl.publish(app, "order.paid", {"lines": "<😀&" * 100_000})

    assert {delivery.status for delivery in await finished(hl, app, 8)} == {"success"}
    for (kind, way), room in rooms.items():
        item, order = room.posts
        if kind == "slack":
            assert [block["text"]["text"] for block in item["blocks"]] == [
                "<https://shop.test/?a=1&amp;b=2|Tea &amp; &lt;!channel&gt;>",
                "@everyone",
            ]
            assert order["text"] == "order.paid"
            assert order["blocks"][1]["text"]["text"].endswith("…```")
        else:
            assert item["content"] == f"**Tea & \\<!channel\\>**\n{ITEM['link']}\n@everyone"
            assert item["allowed_mentions"] == order["allowed_mentions"] == {"parse": []}
            assert order["content"].startswith('**order.paid**\n```\n{"lines"')
            assert room.requests[0].headers["user-agent"].startswith("DiscordBot (")
            assert item.get("enforce_nonce", False) == (way == "bot")


async def test_each_refusal_has_its_reason(hl, app, chat):
    uninvited, plain = chat.room(), chat.room()
    uninvited.refusals.append(as_json(200, {"ok": False, "error": "not_in_channel"}))
    slack, discord = plain.fields("slack", "bot"), plain.fields("discord", "bot")
    once = {"policy": "none"}
    cases = [
        (uninvited.fields("slack", "bot") | once, "not_in_channel"),
        (slack | once | {"token": "revoked"}, "not_authorised"),
        (slack | once | {"channelId": "C0"}, "not_found"),
        # The rest have the default policy, and still get no retry.
        (discord | {"token": "revoked"}, "not_authorised"),
        (discord | {"channelId": "1"}, "not_found"),
        ({"kind": "slack", "token": "xoxb-1"}, "missing_setting"),
        ({"kind": "discord", "channelId": "1"}, "missing_setting"),
    ]
    reasons = {await create(hl, app, **fields): reason for fields, reason in cases}
    await hl.publish(app, "item.new", ITEM)

    deliveries = await finished(hl, app, len(cases))
    assert {delivery.endpoint_id: delivery.reason for delivery in deliveries} == reasons
    assert {(d.status, d.attempt_count) for d in deliveries} == {("failed", 1)}


async def test_rate_limit_holds_every_delivery_of_the_endpoint(hl, app, chat):
    spent = {"x_ratelimit_remaining": "0", "x_ratelimit_reset_after": "0.8"}
    cases = [
        ("slack", Reply(429, {"Retry-After": "1"}, b"rate_limited"), 1, 5),
        ("discord", as_json(429, {"retry_after": 1.2, "global": False}), 1.2, 5),
        ("discord", as_json(200, {"id": "1"}, **spent), 0.8, 4),
    ]
    await hl.put_policy("chat-at-once", [0.01])
    rooms = [chat.room() for _ in cases]
    for room, (kind, answer, _, _) in zip(rooms, cases, strict=True):
        room.refusals.append(answer)
        await create(hl, app, **room.fields(kind, "webhook"), policy="chat-at-once")
    await hl.publish_batch(app, [{"event_type": "item.new", "payload": ITEM}] * 4)

    deliveries = await finished(hl, app, 12)
    assert {delivery.status for delivery in deliveries} == {"success"}
    assert sum(delivery.attempt_count for delivery in deliveries) == 14
    for room, (_, _, wait_s, requests) in zip(rooms, cases, strict=True):
        assert room.requests[1].arrived_at - room.requests[0].arrived_at >= wait_s
        assert (len(room.requests), room.most_at_once) == (requests, 1)


async def test_waiting_post_keeps_its_channel_and_takes_the_new_layout(hl, app, chat, room):
    fields = room.fields("slack", "bot") | {"token": "revoked", "paused": True}
    endpoint = await create(hl, app, **fields, channels=["news"])
    await hl.publish(app, "item.new", ITEM, channels=["news"])
    route = f"/app/{app}/endpoint/{endpoint}/connection"
    (await hl.http.patch(route, json={"channels": ["news"], "layout": "full"})).raise_for_status()
    elsewhere = chat.room()
    await hl.update_endpoint(
        app, endpoint, token=room.token, channel_id=elsewhere.channel, paused=False
    )

    (post,) = await eventually(lambda: room.posts)
    assert [block["type"] for block in post["blocks"]] == ["header", "section", "section"]
    assert not elsewhere.requests


async def test_discord_retry_repeats_its_nonce(hl, app, room):
    room.refusals.append(Reply(502))
    await hl.put_policy("chat-at-once", [0.01])
    await create(hl, app, **room.fields("discord", "bot"), policy="chat-at-once")
    await hl.publish(app, "item.new", ITEM)

    (post,) = await eventually(lambda: room.posts)
    assert json.loads(room.requests[0].body) == post
    assert post["nonce"]
