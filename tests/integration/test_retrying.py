"""Manual retries and range replays."""

import asyncio
import json
from datetime import UTC, datetime, timedelta

import pytest
from standardwebhooks import Webhook

from tests.support.receiver import hang
from tests.support.waiting import collect, eventually, finished, finished_count, replayed

SINCE = {"since": "2020-01-01"}


@pytest.fixture
async def endpoint(hl, app, receiver):
    """It fails until told otherwise, and is not retried by itself."""
    receiver.respond = lambda request: 500
    return await hl.create_endpoint(app, receiver.url("/old?token=first"), policy="none")


@pytest.fixture
async def failed(hl, app, endpoint):
    await hl.publish(app, "ping", {"n": 1})
    return (await finished(hl, app))[0]


async def publish(hl, app, count, **fields):
    batch = [{"event_type": "ping", "payload": {"n": n}} | fields for n in range(count)]
    return [result.id for result in await hl.publish_batch(app, batch)]


async def retry(hl, delivery, headers=None, **body):
    return await hl.http.post(f"/delivery/{delivery.id}/retry", json=body, headers=headers)


async def ended(hl, delivery, attempts):
    async def done():
        row = await hl.get_delivery(delivery.id)
        return row.status != "pending" and len(row.attempts) >= attempts and row

    return await eventually(done)


async def test_each_retry_grants_one_attempt_and_keeps_the_earlier_ones(
    hl, app, receiver, endpoint, failed
):
    await hl.update_endpoint(app, endpoint.id, policy="standard")
    assert (await retry(hl, failed)).status_code == 202
    second = await ended(hl, failed, 2)
    assert (second.status, second.attempt_count, second.max_attempts) == ("failed", 2, 2)

    path = f"/app/{app}/endpoint/{endpoint.id}/secret/rotate"
    secret = (await hl.http.post(path, json={"gracePeriodSeconds": 0})).json()["key"]
    receiver.respond = lambda request: 200
    await retry(hl, failed)
    third = await ended(hl, failed, 3)
    assert third.attempts[:2] == second.attempts
    assert [(a.number, a.trigger) for a in third.attempts[1:]] == [(2, "manual"), (3, "manual")]
    first, _, last = receiver.requests
    assert Webhook(secret).verify(last.body, last.headers) == {"n": 1}
    assert all(first.headers[h] == last.headers[h] for h in ("webhook-id", "idempotency-key"))
    assert (third.status, (await hl.summary(app=app)).success) == ("success", 1)
    assert len(await collect(hl.messages(app))) == 1
    assert (await retry(hl, failed, now=True)).status_code == 409


async def test_double_click_sends_once_and_the_delivery_is_pending_meanwhile(hl, receiver, failed):
    answer = asyncio.Event()

    async def held(request):
        await answer.wait()
        return 500

    receiver.respond = held
    clicks = await asyncio.gather(*(retry(hl, failed) for _ in range(6)))
    assert {202} <= {click.status_code for click in clicks} <= {202, 409}
    assert (await hl.get_delivery(failed.id)).status == "pending"
    answer.set()
    await ended(hl, failed, 2)
    # Queued behind any repeat, which would have made this the fourth.
    await retry(hl, failed)
    assert [a.number for a in (await ended(hl, failed, 3)).attempts] == [1, 2, 3]
    assert len(receiver.requests) == 3


async def test_retry_under_an_idempotency_key_happens_once(hl, failed):
    for _ in range(2):
        assert (await retry(hl, failed, {"idempotency-key": "k"})).status_code == 202
        assert len((await ended(hl, failed, 2)).attempts) == 2


async def test_pending_delivery_is_tried_at_once_only_with_now(hl, app, receiver, endpoint):
    await hl.update_endpoint(app, endpoint.id, policy="hourly")
    (message,) = await publish(hl, app, 1)
    await eventually(lambda: collect(hl.attempts(app, message)))
    (delivery,) = await collect(hl.deliveries(app=app))
    refused = await retry(hl, delivery)
    assert (refused.status_code, "`now`" in refused.text) == (409, True)

    await hl.update_endpoint(app, endpoint.id, url=receiver.url("/new"))
    assert (await retry(hl, delivery, now=True, useCurrentUrl=True)).status_code == 202

    async def tried_again():
        row = await hl.get_delivery(delivery.id)
        return len(row.attempts) == 2 and row

    row = await eventually(tried_again)
    assert (row.status, row.max_attempts, row.attempts[1].trigger) == ("pending", 4, "manual")
    assert receiver.requests[1].target == b"/new"


async def test_retry_keeps_the_url_until_it_is_redirected_for_good(
    hl, app, receiver, endpoint, failed
):
    await hl.update_endpoint(app, endpoint.id, url=receiver.url("/new"))
    for number, body in enumerate([{}, {"useCurrentUrl": True}, {}], 2):
        await retry(hl, failed, **body)
        await ended(hl, failed, number)
    assert [r.target for r in receiver.requests] == [b"/old?token=first"] * 2 + [b"/new"] * 2


async def test_retry_fails_as_switched_off_until_the_endpoint_is_back_on(
    hl, app, receiver, endpoint, failed
):
    receiver.respond = lambda request: 200
    for number, disabled, reason in ((2, True, "switched_off"), (3, False, None)):
        await hl.update_endpoint(app, endpoint.id, disabled=disabled)
        await retry(hl, failed)
        assert (await ended(hl, failed, number)).reason == reason
    assert len(receiver.requests) == 2


async def test_large_payload_is_retried_byte_for_byte_unless_expunged(hl, app, receiver, endpoint):
    payload = b'{"p":1.10,  "x":"%b"}' % (b"x" * 100_000)
    message = await hl.publish(app, "ping", payload)
    (delivery,) = await finished(hl, app)
    await retry(hl, delivery)
    await ended(hl, delivery, 2)
    assert [request.body for request in receiver.requests] == [payload, payload]
    await hl.http.delete(f"/app/{app}/msg/{message.id}/content")
    refused = await retry(hl, delivery)
    assert (refused.status_code, "expunged" in refused.text) == (409, True)


async def test_bulk_retry_queues_what_it_can_and_says_why_not(hl, app, receiver, endpoint):
    receiver.respond = lambda request: 500 if json.loads(request.body)["n"] else 200
    await publish(hl, app, 3)
    ids = [delivery.id for delivery in await finished(hl, app, 3)]
    receiver.respond = lambda request: 200
    answer = (await hl.http.post("/delivery/retry", json={"ids": [*ids, ids[1], "dlv_x"]})).json()
    assert (answer["queued"], answer["skipped"], set(answer["reasons"])) == (
        2,
        2,
        {ids[0], "dlv_x"},
    )
    assert {delivery.status for delivery in await finished(hl, app, 3)} == {"success"}
    assert len(receiver.requests) == 5


async def test_replay_selects_by_status_and_time_and_a_dry_run_sends_nothing(
    hl, app, receiver, endpoint
):
    receiver.respond = lambda request: 500 if json.loads(request.body)["n"] else 200
    early = await publish(hl, app, 3)
    await finished(hl, app, 3)
    middle = datetime.now(UTC).isoformat()
    await hl.update_endpoint(app, endpoint.id, policy="hourly")
    late = await publish(hl, app, 2)
    await eventually(lambda: collect(hl.attempts(app, late[1])))
    await finished(hl, app, 4)

    async def matched(**body):
        response = await hl.http.post("/replay", json={"app": app, "dryRun": True} | SINCE | body)
        assert response.status_code == 200
        return response.json()["matched"]

    assert [await matched(select=each) for each in ("failed", "undelivered", "all")] == [2, 3, 5]
    assert (
        await matched(select="all", since=middle),
        await matched(select="all", until=middle),
    ) == (2, 3)
    assert len(receiver.requests) == 5

    receiver.respond = lambda request: 200
    replay = await replayed(hl, {"endpoint": endpoint.id, "select": "all"} | SINCE)
    assert (replay["matched"], replay["queued"]) == (5, 5)
    assert sorted(r.headers["webhook-id"] for r in receiver.requests[5:]) == early + late
    assert (await hl.summary(app=app)).success == 5


async def test_missing_replay_catches_a_disabled_endpoint_up_once(hl, app, receiver):
    await publish(hl, app, 1)
    await asyncio.sleep(0.002)
    endpoint = await hl.create_endpoint(app, receiver.url(), event_types=["ping"])
    await publish(hl, app, 1)
    await finished(hl, app)
    await hl.update_endpoint(app, endpoint.id, disabled=True)
    missed = await publish(hl, app, 3, tags=["t"])
    await publish(hl, app, 1, event_type="other")
    await hl.update_endpoint(app, endpoint.id, disabled=False)

    body = {"endpoint": endpoint.id, "select": "missing"} | SINCE
    assert [(await replayed(hl, body))["queued"] for _ in range(2)] == [3, 0]
    assert sorted(r.headers["webhook-id"] for r in receiver.requests[1:]) == missed
    assert [d.status for d in await finished(hl, app, 4)] == ["success"] * 4


async def test_replay_keeps_to_its_rate(hl, app, receiver, endpoint):
    await publish(hl, app, 11)
    await finished(hl, app, 11)
    began = datetime.now(UTC).timestamp()
    await replayed(hl, {"app": app, "rate": 10} | SINCE)
    assert receiver.requests[-1].arrived_at - began >= 1


async def test_cancelled_replay_stops_with_little_queued(hl, app, receiver, endpoint):
    await publish(hl, app, 300)
    await finished_count(hl, app, 300)
    receiver.respond = hang
    replay = (await hl.http.post("/replay", json={"app": app} | SINCE)).json()
    await receiver.wait_for(301)
    assert (await hl.http.delete(f"/replay/{replay['id']}")).status_code == 204

    async def stopped():
        shown = (await hl.http.get(f"/replay/{replay['id']}")).json()
        return shown["queued"] and shown

    shown = await eventually(stopped)
    assert (shown["status"], shown["matched"], shown["queued"]) == ("cancelled", 300, 64)
    assert (await hl.summary(app=app)).failed == 300 - 64
    assert (await hl.http.get("/replay", params={"app": app})).json()["data"] == [shown]


@pytest.mark.parametrize(
    ("body", "field"),
    [
        ({"since": "2027-02-02", "until": "2027-02-01"}, "since"),
        ({"since": "yesterday"}, "since"),
        ({"select": "lost"}, "select"),
        ({"select": "missing"}, "endpoint"),
        ({"app": None}, "app"),
    ],
)
async def test_bad_replay_is_refused_by_name(hl, app, body, field):
    response = await hl.http.post("/replay", json={"app": app} | SINCE | body)
    assert (response.status_code, response.json()["detail"][0]["loc"]) == (422, ["body", field])


async def test_paused_endpoint_does_not_hold_up_its_apps_replay(hl, app, receiver, endpoint):
    stuck = await hl.create_endpoint(app, receiver.url("/stuck"), policy="none")
    await publish(hl, app, 150)
    await finished_count(hl, app, 300)
    await hl.update_endpoint(app, stuck.id, paused=True)
    receiver.respond = lambda request: 200
    assert (await replayed(hl, {"app": app} | SINCE))["queued"] == 300
    await finished_count(hl, app, 150)
    summary = await hl.summary(app=app)
    assert (summary.success, summary.pending) == (150, 150)


async def test_replay_sends_no_scheduled_message_early(hl, app, receiver):
    endpoint = await hl.create_endpoint(app, receiver.url())
    await publish(hl, app, 1, deliver_at=(datetime.now(UTC) + timedelta(days=1)).isoformat())
    replay = await replayed(hl, {"endpoint": endpoint.id, "select": "all"} | SINCE)
    assert (replay["queued"], receiver.requests) == (0, [])


async def test_erased_connections_deliveries_are_never_sent_again(hl, app, receiver):
    endpoint = await hl.create_endpoint(app, receiver.url(), channels=["a", "b"], paused=True)
    await publish(hl, app, 1, channels=["a"])
    (kept,) = await publish(hl, app, 1, channels=["b"])
    await asyncio.sleep(0.002)
    await hl.http.delete(
        f"/app/{app}/endpoint/{endpoint.id}/connection/channel/a?erase_history=true"
    )
    await hl.update_endpoint(app, endpoint.id, paused=False, channels=["a", "b"])
    await finished(hl, app)
    assert (await replayed(hl, {"endpoint": endpoint.id, "select": "missing"} | SINCE))[
        "queued"
    ] == 0
    assert [request.headers["webhook-id"] for request in receiver.requests] == [kept]
