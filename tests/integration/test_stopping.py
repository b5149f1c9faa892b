"""Connections that are switched off, and endpoints that pause themselves."""

import asyncio

import pytest

from hookledger_common.clock import now_ms
from hookledger_common.runtime import Runtime
from hookledger_common.settings import Settings
from hookledger_dispatcher.pausing import FAILING, GONE, STREAK_MS, Pausing
from tests.support.waiting import collect, eventually, finished


async def attempted(hl, app, count):
    async def enough():
        return sum(bool(row.reason) for row in await collect(hl.deliveries(app=app))) >= count

    await eventually(enough)


async def switch_off(hl, app, endpoint, channel):
    route = f"/app/{app}/endpoint/{endpoint.id}/connection"
    (await hl.http.patch(route, json={"channels": [channel], "enabled": False})).raise_for_status()


async def paused_because(hl, app, endpoint):
    fields = (await hl.http.get(f"/app/{app}/endpoint/{endpoint.id}")).json()
    return fields["paused"] and fields["pausedBecause"]


@pytest.mark.parametrize("paused", [False, True])
async def test_switching_a_connection_off_fails_only_its_deliveries(hl, app, receiver, paused):
    receiver.respond = lambda request: 500
    endpoint = await hl.create_endpoint(
        app, receiver.url(), channels=["a", "b"], policy="hourly", paused=paused
    )
    # While paused, more than the scheduler reads at once wait ahead of the one to be found.
    kept = [["b"]] * (300 if paused else 1) + [["a", "b"]]
    messages = [{"event_type": "ping", "payload": {}, "channels": c} for c in [*kept, ["a"]]]
    results = await hl.publish_batch(app, messages)
    await attempted(hl, app, 0 if paused else 3)
    await switch_off(hl, app, endpoint, "a")

    (failed,) = await eventually(lambda: collect(hl.deliveries(app=app, status="failed")))
    assert (failed.msg_id, failed.reason) == (results[-1].id, "switched_off")
    assert (await hl.summary(app=app)).pending == len(kept)
    assert len(receiver.requests) == (0 if paused else 3)


async def test_attempt_in_flight_at_the_switch_gets_no_retry(hl, app, receiver):
    switched = asyncio.Event()

    async def fail_late(request):
        if b"slow" in request.body:
            await switched.wait()
        return 500

    receiver.respond = fail_late
    endpoint = await hl.create_endpoint(app, receiver.url(), channels=["a"], policy="hourly")
    await hl.publish(app, "ping", {}, channels=["a"])
    await attempted(hl, app, 1)
    await hl.publish(app, "ping", {"slow": True}, channels=["a"])
    await receiver.wait_for(2)
    await switch_off(hl, app, endpoint, "a")
    # Once the waiting one has failed, the scheduler has been through the endpoint's rows.
    await finished(hl, app)
    switched.set()

    _, delivery = await finished(hl, app, 2)
    assert [attempt.reason for attempt in delivery.attempts] == ["server_error", "switched_off"]


async def test_410_pauses_but_not_from_an_old_url_or_a_test_send(hl, app, receiver):
    receiver.respond = lambda request: 410
    moved, tested, gone = [
        await hl.create_endpoint(app, receiver.url(), event_types=[n], policy="none", paused=held)
        for n, held in (("moved", True), ("tested", False), ("gone", False))
    ]
    await hl.publish(app, "moved", {})
    await hl.update_endpoint(app, moved.id, url=receiver.url("/new"), paused=False)
    route = f"/app/{app}/endpoint/{tested.id}/send-example"
    (await hl.http.post(route, json={"eventType": "tested"})).raise_for_status()
    await finished(hl, app, 2)
    await hl.publish(app, "gone", {})

    assert await eventually(lambda: paused_because(hl, app, gone)) == GONE
    assert not await paused_because(hl, app, moved)
    assert not await paused_because(hl, app, tested)
    audit = await hl.http.get("/audit", params={"subject": gone.id})
    assert audit.json()["data"][0]["actor"] == "hookledger"


async def test_five_days_of_failure_are_found_by_a_process_that_saw_none(
    hl, app, receiver, cluster
):
    statuses = {"/dead": 500, "/recovered": 500, "/edited": 500, "/lately": 200}
    receiver.respond = lambda request: statuses[request.target.decode()]
    made = {p: await hl.create_endpoint(app, receiver.url(p), policy="none") for p in statuses}
    await hl.publish(app, "ping", {})
    await finished(hl, app, 4)
    five_days_on = now_ms() + STREAK_MS
    await hl.update_endpoint(app, made["/edited"].id, description="Looked at")
    for count, recovered in ((8, 200), (12, 500)):
        statuses |= {"/recovered": recovered, "/lately": 500}
        await hl.publish(app, "ping", {})
        await finished(hl, app, count)

    prefix = "HOOKLEDGER_"
    given = {k.removeprefix(prefix).lower(): v for k, v in cluster.env.items() if prefix in k}
    runtime = Runtime("dispatcher", Settings(**given))
    pausing = Pausing(runtime)
    async with runtime.running():
        for endpoint in made.values():
            await pausing.review(runtime.config.endpoints[endpoint.id], five_days_on)

    causes = [await paused_because(hl, app, endpoint) for endpoint in made.values()]
    assert causes == [FAILING, False, False, False]
