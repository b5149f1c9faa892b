"""What a receiver gets, and what the ledger then says."""

import hashlib
import time
from datetime import UTC, datetime, timedelta

import pytest
from standardwebhooks import Webhook

from hookledger_cli.ports import free_ports
from tests.support.receiver import Reply, hang
from tests.support.waiting import collect, eventually, finished

AWKWARD = (
    '{"z":1,  "a":18446744073709551617,"p":1.10,"e":1E6,\n"é":"\\u00e9","\\u0000":{"$a.b":[]}}'
).encode()


def in_turn(*answers):
    """Answers with each in turn, and then with the last for ever."""
    remaining = list(answers)
    return lambda request: remaining.pop(0) if len(remaining) > 1 else remaining[0]


@pytest.fixture
async def quick(hl):
    await hl.put_policy("quick", [0.05, 0.05])
    return "quick"


async def test_message_is_signed_delivered_and_recorded(hl, app, receiver):
    receiver.respond = lambda request: Reply(201, {"X-Trace": "7", "Set-Cookie": "a=b"}, b"thanks")
    endpoint = await hl.create_endpoint(app, receiver.url("/hook"))
    message = await hl.publish(app, "order.paid", {"order": 7})

    (request,) = await receiver.wait_for(1)
    secret = await hl.endpoint_secret(app, endpoint.id)
    assert Webhook(secret).verify(request.body, request.headers) == {"order": 7}
    assert (request.method, request.headers["content-type"]) == ("POST", "application/json")
    assert request.headers["webhook-id"] == request.headers["svix-id"] == message.id
    assert request.headers["svix-signature"] == request.headers["webhook-signature"]

    (delivery,) = await finished(hl, app)
    (attempt,) = delivery.attempts
    assert request.headers["idempotency-key"] == delivery.id
    assert (delivery.status, delivery.attempt_count, delivery.max_attempts) == ("success", 1, 10)
    assert (delivery.msg_id, delivery.endpoint_id) == (message.id, endpoint.id)
    assert (attempt.number, attempt.trigger, attempt.outcome) == (1, "initial", "delivered")
    assert (attempt.response_status_code, attempt.response) == (201, "thanks")
    assert dict(attempt.response_headers) == {"content-length": "6", "x-trace": "7"}
    assert attempt.payload_hash == hashlib.sha256(request.body).hexdigest()
    assert await collect(hl.attempts(app, message.id)) == [attempt]


@pytest.mark.parametrize("payload", [AWKWARD, b'{"big":"%b"}' % (b"x" * 900_000)], ids=len)
async def test_bytes_are_kept_on_every_attempt(hl, app, receiver, quick, payload):
    receiver.respond = in_turn(500, 503, 200)
    target = "/a%3ab//c/../?sp=%2Frun&k=1&k=2&bare"
    endpoint = await hl.create_endpoint(app, receiver.url(target + "#part"), policy=quick)
    message = await hl.publish(app, "odd", payload)

    (delivery,) = await finished(hl, app)
    webhook = Webhook(await hl.endpoint_secret(app, endpoint.id))
    assert len(receiver.requests) == 3
    for request in receiver.requests:
        assert (request.target, request.body) == (target.encode(), payload)
        assert request.headers["webhook-id"] == message.id
        assert request.headers["idempotency-key"] == delivery.id
        webhook.verify(request.body, request.headers)
    assert [(a.number, a.trigger, a.outcome) for a in delivery.attempts] == [
        (1, "initial", "retrying"),
        (2, "policy", "retrying"),
        (3, "policy", "delivered"),
    ]
    assert payload in (await hl.http.get(f"/app/{app}/msg/{message.id}")).content
    assert payload in (await hl.http.get(f"/app/{app}/msg")).content


async def test_raw_payload_need_not_be_json(hl, app, receiver):
    await hl.create_endpoint(app, receiver.url())
    raw = {"rawPayload": "a=1&é", "headers": {"Content-Type": "text/plain"}}
    await hl.publish(app, "form", {}, transformations_params=raw)
    (request,) = await receiver.wait_for(1)
    assert (request.body, request.headers["content-type"]) == ("a=1&é".encode(), "text/plain")


async def test_each_answer_has_its_reason(hl, app, receiver):
    reasons = {
        204: None,
        301: "redirected",
        400: "rejected",
        401: "not_authorised",
        403: "not_authorised",
        404: "not_found",
        413: "too_large",
        429: "rate_limited",
        502: "server_error",
    }
    receiver.respond = lambda request: Reply(int(request.target[1:]), {"location": "/200"})
    for status in reasons:
        await hl.create_endpoint(app, receiver.url(f"/{status}"), policy="none")
    await hl.publish(app, "ping", {})

    deliveries = await finished(hl, app, len(reasons))
    assert {d.attempts[0].response_status_code: d.reason for d in deliveries} == reasons
    assert all((d.status == "failed") == bool(d.hint) == bool(d.reason) for d in deliveries)
    assert len(receiver.requests) == len(reasons)
    rows = (await hl.http.get("/delivery", params={"app": app, "reason": "too_large"})).json()
    assert rows["data"][0]["reasonLabel"] == "Too large"


async def test_expected_status_narrows_success(hl, app, receiver):
    receiver.respond = lambda request: 202
    endpoint = await hl.create_endpoint(app, receiver.url(), expected_status=[200], policy="none")
    await hl.publish(app, "ping", {})
    assert (await finished(hl, app))[0].reason == "unexpected_status"
    await hl.update_endpoint(app, endpoint.id, expected_status=[200, 202])
    await hl.publish(app, "ping", {})
    assert (await finished(hl, app, 2))[1].status == "success"


async def test_each_way_of_not_answering_has_its_reason(hl, app, receiver):
    receiver.respond = hang
    urls = {
        receiver.url(): "timed_out",
        f"http://127.0.0.1:{free_ports(1)[0]}/": "connection_failed",
        "http://nowhere.invalid/": "host_not_found",
    }
    for url in urls:
        await hl.create_endpoint(app, url, policy="none", timeout_seconds=0.5)
    await hl.publish(app, "ping", {})
    assert {d.url: d.reason for d in await finished(hl, app, len(urls))} == urls


async def test_private_address_fails_at_once_and_is_not_named(hl, app):
    await hl.create_endpoint(app, f"http://[::1]:{free_ports(1)[0]}/")
    await hl.publish(app, "ping", {})
    (delivery,) = await finished(hl, app)
    assert (delivery.status, delivery.reason) == ("failed", "blocked_address")
    assert "::1" not in delivery.attempts[0].error
    assert delivery.attempt_count == 1


async def test_delivery_fails_once_its_policy_is_used_up(hl, app, receiver, quick):
    receiver.respond = lambda request: 400
    await hl.update_app(app, policy=quick)
    await hl.create_endpoint(app, receiver.url())
    await hl.publish(app, "ping", {})
    (delivery,) = await finished(hl, app)
    assert [attempt.outcome for attempt in delivery.attempts] == ["retrying", "retrying", "failed"]
    assert (delivery.attempt_count, delivery.max_attempts) == (3, 3)
    assert delivery.next_attempt_at is None


async def test_built_in_policies_schedule_their_first_retry(hl, app, receiver):
    receiver.respond = lambda request: int(request.target.split(b"/")[2])
    delays = {"standard/400": 5, "hourly/500": 3600, "strict/429": 5, "strict/400": None}
    for path in delays:
        await hl.create_endpoint(app, receiver.url(f"/{path}"), policy=path.split("/")[0])
    await hl.publish(app, "ping", {})

    async def all_tried():
        rows = await collect(hl.deliveries(app=app))
        return len(rows) == len(delays) and all(row.reason for row in rows) and rows

    for row in await eventually(all_tried):
        if delay := delays[row.url.split("/", 3)[3]]:
            (first, *_) = (await hl.get_delivery(row.id)).attempts
            waited = (row.next_attempt_at - first.timestamp).total_seconds()
            assert row.status == "pending"
            assert 0.8 * delay <= waited <= 1.2 * delay + 3
        else:
            assert (row.status, row.next_attempt_at) == ("failed", None)


async def test_retry_never_comes_before_retry_after(hl, app, receiver, quick):
    receiver.respond = in_turn(Reply(429, {"Retry-After": "1"}), 200)
    await hl.create_endpoint(app, receiver.url(), policy=quick)
    await hl.publish(app, "ping", {})
    first, second = await receiver.wait_for(2)
    assert second.arrived_at - first.arrived_at >= 0.999


async def test_delivery_is_pending_while_in_flight(hl, app, receiver):
    receiver.respond = hang
    await hl.create_endpoint(app, receiver.url(), policy="none")
    await hl.publish(app, "ping", {})
    await receiver.wait_for(1)
    (delivery,) = await collect(hl.deliveries(app=app, status="pending"))
    assert (delivery.attempt_count, delivery.next_attempt_at) == (1, None)


async def test_delivery_keeps_the_url_it_was_made_with(hl, app, receiver):
    endpoint = await hl.create_endpoint(app, receiver.url("/old?token=s3cret"), paused=True)
    await hl.publish(app, "first", {"n": 1})
    await hl.update_endpoint(app, endpoint.id, url=receiver.url("/new"), paused=False)
    await hl.publish(app, "second", {"n": 2})
    sent = {request.body: request.target for request in await receiver.wait_for(2)}
    assert sent == {b'{"n":1}': b"/old?token=s3cret", b'{"n":2}': b"/new"}
    urls = [delivery.attempts[0].url for delivery in await finished(hl, app, 2)]
    assert urls == [receiver.url("/old?token=***"), receiver.url("/new")]


async def test_stale_connection_is_tried_again_without_spending_the_policy(hl, app, receiver):
    receiver.respond = in_turn(200, b"", 200)
    await hl.create_endpoint(app, receiver.url(), policy="none")
    for count in (1, 2):
        await hl.publish(app, "ping", {})
        *_, delivery = await finished(hl, app, count)
    assert [attempt.outcome for attempt in delivery.attempts] == ["retrying", "delivered"]
    assert [request.connection for request in receiver.requests] == [1, 1, 2]


async def test_scheduled_message_waits_for_its_time(hl, app, receiver):
    await hl.create_endpoint(app, receiver.url())
    due = datetime.fromtimestamp(int(time.time()), UTC) + timedelta(seconds=2)
    await hl.publish(app, "later", {}, deliver_at=due.isoformat())
    (request,) = await receiver.wait_for(1)
    assert request.arrived_at >= due.timestamp()
