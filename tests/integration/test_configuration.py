"""Apps, endpoints and policies."""

import secrets

import pytest

from hookledger import HookledgerError
from tests.support.kafka import records
from tests.support.waiting import collect, eventually, finished

URL = "http://127.0.0.1:9/hook"


async def status_of(call):
    with pytest.raises(HookledgerError) as refused:
        await call
    return refused.value.status


async def test_app_life_cycle(hl):
    uid = secrets.token_hex(4)
    app = await hl.create_app(" Acme ", uid=uid, metadata={"tier": "gold"}, policy="hourly")
    assert (app.name, await hl.get_app(uid), await hl.get_app(app.id)) == ("Acme", app, app)
    assert await status_of(hl.create_app("Twin", uid=uid)) == 409

    patched = await hl.update_app(uid, name="Acme Ltd")
    assert (patched.name, patched.uid, patched.metadata) == ("Acme Ltd", uid, {"tier": "gold"})
    replaced = (await hl.http.put(f"/app/{app.id}", json={"name": "Bare"})).json()
    assert (replaced["uid"], replaced["metadata"], replaced["policy"]) == (None, {}, "hourly")
    assert await status_of(hl.get_app(uid)) == 404

    await hl.delete_app(app.id)
    assert await status_of(hl.get_app(app.id)) == 404
    assert app.id not in [each.id for each in await collect(hl.apps())]


async def test_endpoint_life_cycle(hl, app):
    endpoint = await hl.create_endpoint(app, " Example.TEST/A?b ", uid="main")
    assert (endpoint.url, endpoint.name) == ("https://example.test/A?b", "example.test")
    assert (endpoint.timeout_seconds, endpoint.max_concurrency) == (30, 64)
    assert await collect(hl.endpoints(app)) == [await hl.get_endpoint(app, "main")] == [endpoint]
    assert await status_of(hl.create_endpoint(app, URL, uid="main")) == 409
    assert await status_of(hl.update_endpoint(app, "main", url="example.test")) == 422
    assert await status_of(hl.update_endpoint(app, "main", url="")) == 422
    assert (await hl.update_endpoint(app, "main", url=None)).url == endpoint.url

    path = f"/app/{app}/endpoint/main"
    edited = (await hl.http.get(path)).json() | {"url": URL, "timeoutSeconds": 5}
    assert (await hl.http.put(path, json=edited)).json()["timeoutSeconds"] == 5
    assert (await hl.update_endpoint(app, "main", timeout_seconds=None)).timeout_seconds == 30

    other = (await hl.create_app("Other")).id
    assert await status_of(hl.get_endpoint(other, endpoint.id)) == 404
    await hl.delete_endpoint(app, "main")
    assert await collect(hl.endpoints(app)) == []


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("url", "ftp://example.test/"),
        ("url", "http://a..example/"),
        ("url", "http://example.test/" + "a" * 8192),
        ("secret", "whsec_s3cret!"),
        ("uid", "a/b"),
        ("policy", "unheard-of"),
        ("eventTypes", ["order.*.paid"]),
        ("expectedStatus", [404]),
        ("timeoutSeconds", 0),
        ("timeoutSecs", 5),
    ],
    ids=lambda value: str(value)[:24],
)
async def test_bad_endpoint_field_is_named(hl, app, field, value):
    response = await hl.http.post(f"/app/{app}/endpoint", json={"url": URL, field: value})
    (fault,) = response.json()["detail"]
    assert (response.status_code, fault["loc"][:2]) == (422, ["body", field])
    assert "s3cret" not in response.text


@pytest.mark.parametrize("body", [b"{", b'{"name":"\\ud800"}', b'{"name":"\xff"}', b"[" * 9999])
async def test_malformed_body_is_refused(hl, body):
    response = await hl.http.post("/app", content=body)
    assert (response.status_code, response.json()["code"]) == (422, "validation")


async def test_policy_life_cycle(hl, app):
    name = secrets.token_hex(4)
    policy = await hl.put_policy(name, [1, 60], retry_client_errors=False)
    assert policy == await hl.get_policy(name)
    assert {name, "standard", "none"} <= {each.name for each in await collect(hl.policies())}
    assert await status_of(hl.put_policy(name, [1] * 11)) == 422
    assert await status_of(hl.put_policy(name, [14 * 86400])) == 422
    assert await status_of(hl.put_policy("standard", [1])) == 409

    await hl.update_app(app, policy=name)
    assert await status_of(hl.delete_policy(name)) == 409
    await hl.update_app(app, policy=None)
    await hl.delete_policy(name)
    assert await status_of(hl.get_policy(name)) == 404


async def test_creation_happens_once_under_its_key(hl, app):
    def create(url):
        headers = {"idempotency-key": "k"}
        return hl.http.post(f"/app/{app}/endpoint", json={"url": url}, headers=headers)

    assert (await create(URL)).json() == (await create(URL)).json()
    assert (await create(URL + "2")).status_code == 409
    assert len(await collect(hl.endpoints(app))) == 1


async def test_secrets_are_encrypted_in_the_log(cluster, hl, app, receiver):
    secret = "whsec_" + "c2VjcmV0" * 4
    endpoint = await hl.create_endpoint(app, receiver.url("/?token=hush-hush"), secret=secret)
    await hl.publish(app, "ping", {"visible": "in the log"})
    await finished(hl, app)
    assert await hl.endpoint_secret(app, endpoint.id) == secret
    assert secret not in (await hl.http.get(f"/app/{app}/endpoint")).text

    log = b"".join(
        [b"".join(await records(cluster, t)) for t in ("config", "deliveries", "attempts")]
    )
    assert b"in the log" in log
    assert not any(word in log for word in (b"c2VjcmV0", b"secretsecret", b"hush-hush"))


async def test_deleting_an_endpoint_takes_its_history_and_its_retries(hl, app, receiver):
    receiver.respond = lambda request: 500 if request.target == b"/gone" else 200
    gone, kept = [await hl.create_endpoint(app, receiver.url(path)) for path in ("/gone", "/kept")]
    message = await hl.publish(app, "ping", {})

    async def both_tried():
        return len(await collect(hl.attempts(app, message.id))) == 2

    await eventually(both_tried)
    (doomed,) = await collect(hl.deliveries(endpoint=gone.id))
    await hl.delete_endpoint(app, gone.id)
    assert [d.endpoint_id for d in await collect(hl.deliveries(app=app))] == [kept.id]
    assert [a.endpoint_id for a in await collect(hl.attempts(app, message.id))] == [kept.id]
    assert (await hl.summary(app=app)).total == 1
    assert await status_of(hl.get_delivery(doomed.id)) == 404


async def test_disabling_an_endpoint_fails_what_waits_for_it(hl, app, receiver):
    receiver.respond = lambda request: 500
    endpoint = await hl.create_endpoint(app, receiver.url(), policy="hourly")
    message = await hl.publish(app, "ping", {})
    await eventually(lambda: collect(hl.attempts(app, message.id)))
    await hl.update_endpoint(app, endpoint.id, disabled=True)
    await hl.publish(app, "ping", {})
    (delivery,) = await finished(hl, app)
    assert (delivery.status, delivery.reason) == ("failed", "switched_off")
    assert len(receiver.requests) == 1
