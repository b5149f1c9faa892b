"""Operational alerts, as messages of the operator app."""

import json

import pytest
from svix.webhooks import Webhook

from tests.support.receiver import Receiver
from tests.support.waiting import collect, eventually, finished


@pytest.fixture
async def pager(hl):
    """A receiver for alerts. The operator app is shared, so it is left without endpoints."""
    async with Receiver() as listening:
        yield listening
        for endpoint in await collect(hl.endpoints("operator")):
            await hl.delete_endpoint("operator", endpoint.id)


def heard(pager, app):
    """The alerts about this app, oldest first."""
    requests = sorted(pager.requests, key=lambda request: request.headers["webhook-id"])
    return [a for a in (json.loads(r.body) for r in requests) if a["data"]["appId"] == app]


async def hears(pager, app, count):
    await eventually(lambda: len(heard(pager, app)) >= count)
    return heard(pager, app)


async def test_the_operator_app_is_built_in_and_keeps_to_itself(hl):
    operator = await hl.get_app("operator")
    assert operator.id not in [app.id for app in await collect(hl.apps())]
    for method, path, body in (
        ("DELETE", "/app/operator", None),
        ("PATCH", f"/app/{operator.id}", {"uid": "mine"}),
        ("PUT", "/app/operator", {"name": "Mine"}),
        ("POST", "/app", {"name": "Mine", "uid": "operator"}),
        ("POST", "/auth/app-portal-access/operator", {}),
        ("POST", "/key", {"role": "publisher", "name": "forger", "apps": ["operator"]}),
    ):
        assert (await hl.http.request(method, path, json=body)).status_code == 409, path
    assert await hl.get_app("operator") == operator


async def test_an_endpoints_life_is_announced_without_its_secrets(hl, app, pager, receiver):
    unheard = await hl.create_endpoint(app, receiver.url(), event_types=["other"])
    sink = await hl.create_endpoint("operator", pager.url(), event_types=["endpoint.*"])
    endpoint = await hl.create_endpoint(app, receiver.url("/hush?token=hush"), uid="billing")
    for change in ({"description": "new"}, {"disabled": True}, {"disabled": False}):
        await hl.update_endpoint(app, endpoint.id, **change)
    await hl.delete_endpoint(app, endpoint.id)

    alerts = await hears(pager, app, 7)
    types = sorted(alert["type"].removeprefix("endpoint.") for alert in alerts)
    assert types == ["created", "deleted", "disabled", "enabled", *["updated"] * 3]
    subject = {"appId": app, "appUid": None, "endpointId": endpoint.id, "endpointUid": "billing"}
    assert alerts[0]["data"] == alerts[-1]["data"] == subject
    verifier = Webhook(await hl.endpoint_secret("operator", sink.id))
    for request in pager.requests:
        verifier.verify(request.body, request.headers)
        assert b"hush" not in request.body
        assert b"whsec_" not in request.body
    stored = (await hl.http.get("/app/operator/msg")).text
    assert endpoint.id in stored
    assert unheard.id not in stored


async def test_a_410_pauses_the_endpoint_and_says_so_in_slack(hl, app, pager, receiver, chat):
    room, wanted = chat.room(), {"eventTypes": ["endpoint.paused"]}
    await hl.http.post("/app/operator/endpoint", json=room.fields("slack", "webhook") | wanted)
    await hl.create_endpoint("operator", pager.url(), event_types=["endpoint.paused"])
    receiver.respond = lambda request: 410
    await hl.create_endpoint(app, receiver.url(), name="<!channel>")
    await hl.publish(app, "ping", {})

    (alert,) = await hears(pager, app, 1)
    assert alert["data"]["trigger"] == "automatic"
    (post,) = await eventually(lambda: room.posts)
    title, summary = (block["text"]["text"] for block in post["blocks"])
    assert "Endpoint &lt;!channel&gt; of Acme was paused" in title
    assert summary == "The receiver answered 410 Gone. Its deliveries are held until it is resumed."


async def test_failing_recovered_and_exhausted_are_announced_and_never_loop(
    hl, app, pager, receiver
):
    statuses = iter([500] * 4 + [200])
    receiver.respond = lambda request: next(statuses) if request.target == b"/flaky" else 404
    pager.respond = lambda request: 500
    await hl.put_policy("at-once", [0] * 4)
    sink = await hl.create_endpoint(
        "operator", pager.url(), event_types=["message.attempt.*"], policy="none"
    )
    await hl.create_endpoint(app, receiver.url("/flaky"), policy="at-once")
    broken = await hl.create_endpoint(app, receiver.url("/broken"), policy="none")
    await hl.send_example(app, broken.id, event_type="ping")
    message = await hl.publish(app, "ping", {})

    alerts = {a["type"].rpartition(".")[2]: a["data"] for a in await hears(pager, app, 3)}
    codes = {name: data["lastAttempt"]["responseStatusCode"] for name, data in alerts.items()}
    assert codes == {"exhausted": 404, "failing": 500, "recovered": 200}
    assert {data["msgId"] for data in alerts.values()} == {message.id}
    exhausted = await hl.get_delivery(alerts["exhausted"]["deliveryId"])
    assert alerts["exhausted"]["lastAttempt"]["id"] == exhausted.attempts[0].id

    # By the time a later failure is announced, those of the alerts themselves would have been.
    await finished(hl, "operator", 3)
    await hl.update_endpoint(app, broken.id, event_types=["later"])
    receiver.respond = lambda request: 200 if request.target == b"/flaky" else 404
    await hl.publish(app, "later", {})
    assert len(await hears(pager, app, 4)) == 4
    assert sink.id not in (await hl.http.get("/app/operator/msg")).text
