"""Chat settings, headers, rotation, test sends, and the fields that Svix's callers use."""

import json
import secrets

import pytest

from tests.integration.test_configuration import URL, status_of
from tests.support.ledger import accepted
from tests.support.tenants import bearer, make_key
from tests.support.waiting import collect, finished


async def test_bot_token_is_never_shown_and_never_changes_provider(hl, app):
    bot = await hl.create_endpoint(app, kind="slack", token=" xoxb-s3cret\n", channel_id=" C1 ")
    assert (bot.name, bot.url, bot.channel_id, bot.has_token) == ("slack", "", "C1", True)
    path = f"/app/{app}/endpoint/{bot.id}"
    shown = await hl.http.get(path)
    assert "s3cret" not in shown.text
    assert (await hl.http.put(path, json=shown.json())).json()["hasToken"]
    assert await status_of(hl.update_endpoint(app, bot.id, kind="discord")) == 422
    assert await status_of(hl.update_endpoint(app, bot.id, url=URL)) == 422
    moved = await hl.update_endpoint(app, bot.id, url=URL, token=None, channel_id=None)
    assert (moved.url, moved.has_token) == (URL, False)


@pytest.mark.parametrize(
    ("body", "field"),
    [
        ({}, "url"),
        ({"url": URL, "token": "s3cret"}, "token"),
        ({"kind": "teams"}, "kind"),
        ({"kind": "slack", "token": "s3cret\r\nx: y"}, "token"),
        ({"kind": "discord", "channelId": "1/../2"}, "channelId"),
        ({"kind": "discord", "channelId": "general"}, "channelId"),
        ({"url": URL, "eventTypes": ["a"], "filterTypes": ["b"]}, "filterTypes"),
        ({"url": URL, "headers": {"Host": "s3cret"}}, "headers"),
    ],
)
async def test_bad_setting_is_named(hl, app, body, field):
    response = await hl.http.post(f"/app/{app}/endpoint", json=body)
    assert (response.status_code, response.json()["detail"][0]["loc"][1]) == (422, field)
    assert "s3cret" not in response.text


async def test_headers_life_cycle(hl, app):
    first = {" X-Team ": " blue ", "Authorization": "Bearer s3cret"}
    endpoint = (await hl.create_endpoint(app, URL, headers=first)).id
    path = f"/app/{app}/endpoint/{endpoint}"
    await hl.http.put(path, json={"url": URL})
    shown = await hl.get_headers(app, endpoint)
    assert (shown.headers, shown.sensitive) == ({"X-Team": "blue"}, ["Authorization"])
    patch = {"headers": {"x-team": "red", "X-Api-Key": "k"}, "deleteHeaders": ["authorization"]}
    await hl.http.patch(f"{path}/headers", json=patch)
    shown = await hl.get_headers(app, endpoint)
    assert (shown.headers, shown.sensitive) == ({"x-team": "red"}, ["X-Api-Key"])
    await hl.http.put(f"{path}/headers", json={"headers": {"a": "1", "b": "2"}})
    await hl.update_headers(app, endpoint, {"A": None})
    assert dict(await hl.get_headers(app, endpoint)) == {"headers": {"b": "2"}, "sensitive": []}


async def test_header_that_would_forge_or_split_a_request_is_refused(hl, app):
    endpoint = (await hl.create_endpoint(app, URL)).id
    names = ["Webhook-Signature", "webhook_id", " SVIX-id", "Content-Length", "Transfer-Encoding"]
    names += ["Idempotency-Key", "a: b", "a\r\nb", ""]
    bad = [{name: "1"} for name in names] + [{"a": v} for v in ("1\r\nb: 2", "\0", "é", "1" * 9000)]
    for headers in [*bad, {f"h{n}": "" for n in range(33)}]:
        assert await status_of(hl.update_headers(app, endpoint, headers)) == 422, headers


async def test_rotation_keeps_a_bounded_number_of_secrets(hl, app):
    endpoint = (await hl.create_endpoint(app, URL)).id
    path, once = f"/app/{app}/endpoint/{endpoint}/secret/rotate", {"idempotency-key": "k"}
    first, again = [(await hl.http.post(path, headers=once)).json()["key"] for _ in range(2)]
    assert first == again == await hl.endpoint_secret(app, endpoint)
    for _ in range(9):
        await hl.rotate_secret(app, endpoint, key=None, grace_period_seconds=None)
    assert await status_of(hl.rotate_secret(app, endpoint)) == 409
    assert await status_of(hl.rotate_secret(app, endpoint, grace_period_seconds=-1)) == 422
    own = "whsec_" + "c2VjcmV0" * 4
    assert await hl.rotate_secret(app, endpoint, key=f" {own} ", grace_period_seconds=0) == own
    assert await hl.rotate_secret(app, endpoint) != own


async def test_either_name_of_a_field_can_be_edited(hl, app):
    made = await hl.create_endpoint(app, URL, filter_types=["a"], rate_limit=5, throttle_rate=None)
    path = f"/app/{app}/endpoint/{made.id}"
    names = ("eventTypes", "filterTypes", "throttleRate", "rateLimit")
    for edit, expected in [
        ({}, [["a"], ["a"], 5, 5]),
        ({"filterTypes": ["b"], "throttleRate": 6}, [["b"], ["b"], 6, 6]),
        ({"eventTypes": None, "rateLimit": None}, [None, None, 6, 6]),
    ]:
        saved = (await hl.http.put(path, json=(await hl.http.get(path)).json() | edit)).json()
        assert [saved[name] for name in names] == expected
    assert (await hl.http.put(path, json={"url": URL})).json()["rateLimit"] is None


async def test_unknown_uid_is_created_once(hl):
    uid = secrets.token_hex(4)
    for path, body in [(f"/app/{uid}", {"name": "A"}), (f"/app/{uid}/endpoint/e", {"url": URL})]:
        answers = [await hl.http.put(path, json=body) for _ in range(3)]
        assert [each.status_code for each in answers] == [201, 200, 200]
        assert len({each.json()["id"] for each in answers}) == 1
    found = await hl.http.post("/app?get_if_exists=true", json={"name": "B", "uid": uid})
    assert (found.status_code, found.json()["name"]) == (200, "A")
    await hl.delete_app(uid)
    assert (await hl.http.put(f"/app/{found.json()['id']}", json={"name": "A"})).status_code == 404


async def test_event_type_life_cycle(hl):
    name = f"zz{secrets.token_hex(4)}.paid"
    body = {"name": name, "description": "Paid", "schemas": {"1": {"maximum": 2**70}}}
    made = await hl.http.post("/event-type", json=body | {"featureFlag": "beta", "archived": None})
    assert (made.status_code, made.json()["featureFlags"]) == (201, ["beta"])
    assert (await hl.http.post("/event-type", json=body)).status_code == 409
    patched = (await hl.http.patch(f"/event-type/{name}", json={"deprecated": True})).json()
    assert (patched["deprecated"], patched["schemas"]) == (True, body["schemas"])
    await hl.put_event_type(f"{name}2", description="Other")

    async def listed(**filters):
        found = await collect(hl.event_types(**filters))
        return [(each.name, each.schemas) for each in found if each.name.startswith(name)]

    assert await listed() == [(name, None), (f"{name}2", None)]
    await hl.delete_event_type(name)
    await hl.delete_event_type(f"{name}2", expunge=True)
    assert await listed() == []
    assert await listed(include_archived=True, with_content=True) == [(name, body["schemas"])]
    assert not (await hl.http.post("/event-type", json=body)).json()["archived"]
    assert await status_of(hl.get_event_type(f"{name}2")) == 404


async def test_test_send_reaches_a_disabled_endpoint_at_its_new_url_once(hl, app, receiver):
    receiver.respond = lambda request: 500
    endpoint = await hl.create_endpoint(app, receiver.url("/old"), disabled=True)
    await hl.create_endpoint(app, receiver.url("/other"))
    await hl.update_endpoint(app, endpoint.id, url=receiver.url("/new"))
    path, once = f"/app/{app}/endpoint/{endpoint.id}/send-example", {"idempotency-key": "k"}
    first, again = [(await hl.http.post(path, headers=once)).json() for _ in range(2)]
    assert first == again
    (delivery,) = await finished(hl, app)
    assert (delivery.test, delivery.reason, delivery.attempt_count) == (True, "server_error", 1)
    assert [request.target for request in receiver.requests] == [b"/new"]


async def test_test_send_prefers_a_real_message_then_an_example(cluster, hl, app, receiver):
    name = secrets.token_hex(4)
    await hl.create_endpoint(app, receiver.url(), uid="e", channels=["a"], event_types=[name])
    await hl.send_example(app, "e")
    await hl.put_event_type(name, schemas={"1": {"examples": [{"n": 0}, {"n": 1}]}})
    await hl.send_example(app, "e", event_type=name, example_index=None, payload=None)
    for payload in ("older", "newest"):
        await hl.publish(app, name, payload, channels=["a"])
    await hl.publish(app, name, "another channel", channels=["b"])
    await hl.publish(app, name, "another context", channels=["a"], context="staging")
    await hl.publish(app, "another.type", "another type", channels=["a"])
    expunged = await hl.publish(app, name, "expunged", channels=["a"])
    await hl.expunge_payload(app, expunged.id)
    await hl.send_example(app, "e", example_index=1)
    await hl.send_example(app, "e")
    assert await status_of(hl.send_example(app, "e", example_index=2)) == 422
    assert await status_of(hl.send_example(app, "e", event_typ=name)) == 422

    tests = [(json.loads(m.payload), m.sample) for m in await accepted(cluster, app) if m.test]
    assert (tests[0][0]["title"], tests[0][1]) == ("Test message", True)
    assert tests[1:] == [({"n": 0}, True), ({"n": 1}, True), ("newest", False)]


async def test_headers_sent_back_as_read_keep_their_hidden_values(hl, app, receiver):
    headers = {"Authorization": "Bearer kept", "X-Team": "tea"}
    endpoint = await hl.create_endpoint(app, receiver.url(), headers=headers)
    path = f"/app/{app}/endpoint/{endpoint.id}/headers"
    assert (await hl.http.put(path, json=(await hl.http.get(path)).json())).status_code == 204
    await hl.publish(app, "ping", {})
    assert (await receiver.wait_for(1))[0].headers["authorization"] == "Bearer kept"
    reader = bearer(await make_key(hl, "reader"))
    assert (await hl.http.get(path, headers=reader)).json()["headers"] == {}


async def test_connections_given_to_an_endpoint_are_refused_and_not_dropped(hl, app):
    body = {"url": "http://127.0.0.1:9/", "connections": [{"kind": "channel", "name": "a"}]}
    assert (await hl.http.post(f"/app/{app}/endpoint", json=body)).status_code == 422


async def test_change_too_large_to_store_is_refused_at_once(hl):
    body = b'{"name":"big","description":"","schemas":{"1":{"a":"%b"}}}' % (b"\x7f" * 900_000)
    assert (await hl.http.post("/event-type", content=body)).status_code == 413
