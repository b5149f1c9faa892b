"""Headers, secrets and odd receivers, from the API to the wire and back."""

import base64
import gzip
import json
import ssl

import pytest
import trustme
from standardwebhooks import Webhook, WebhookVerificationError

from tests.support.receiver import Receiver, Reply
from tests.support.waiting import finished


async def put_headers(hl, app, endpoint, headers):
    route = f"/app/{app}/endpoint/{endpoint.id}/headers"
    (await hl.http.put(route, json={"headers": headers})).raise_for_status()


async def test_old_url_never_gets_headers_added_since(hl, app, receiver):
    old = {"X-Team": "tea"}
    endpoint = await hl.create_endpoint(app, receiver.url("/old"), headers=old, paused=True)
    await hl.publish(app, "ping", {})
    await hl.update_endpoint(app, endpoint.id, url=receiver.url("/new"))
    await put_headers(hl, app, endpoint, {"Authorization": "Bearer for-the-new-url"})
    await hl.update_endpoint(app, endpoint.id, paused=False)
    await hl.publish(app, "ping", {})

    got = {request.target: request.headers for request in await receiver.wait_for(2)}
    assert got[b"/old"]["x-team"] == "tea"
    assert "authorization" not in got[b"/old"]
    assert got[b"/new"]["authorization"] == "Bearer for-the-new-url"
    assert "x-team" not in got[b"/new"]


async def test_former_secret_signs_until_its_grace_ends(hl, app, receiver):
    endpoint = await hl.create_endpoint(app, receiver.url())
    route = f"/app/{app}/endpoint/{endpoint.id}/secret/rotate"
    first = await hl.endpoint_secret(app, endpoint.id)
    second = (await hl.http.post(route, json={"gracePeriodSeconds": 0})).json()["key"]
    third = (await hl.http.post(route, json={})).json()["key"]
    await hl.publish(app, "ping", {})

    (request,) = await receiver.wait_for(1)
    for secret in (second, third):
        assert Webhook(secret).verify(request.body, request.headers) == {}
    with pytest.raises(WebhookVerificationError):
        Webhook(first).verify(request.body, request.headers)


async def test_app_can_opt_out_of_the_svix_headers(hl, app, receiver):
    await hl.create_endpoint(app, receiver.url())
    await hl.publish(app, "ping", {})
    await receiver.wait_for(1)
    await hl.update_app(app, svix_headers=False)
    await hl.publish(app, "ping", {})

    requests = await receiver.wait_for(2)
    assert [sum(name.startswith("svix-") for name in r.headers) for r in requests] == [3, 0]
    assert "webhook-signature" in requests[1].headers


async def test_credentials_reach_the_receiver_and_its_echo_is_scrubbed(hl, app, receiver):
    url = receiver.url("/?key=query%2Ftoken&v=1").replace("//", "//u%40x:p%23w-planted@")
    endpoint = await hl.create_endpoint(app, url)
    await put_headers(hl, app, endpoint, {"X-Api-Key": "header/token"})
    secret = await hl.endpoint_secret(app, endpoint.id)

    def echo(request):
        told = [request.target.decode(), request.headers["x-api-key"], "p#w-planted", secret]
        body = json.dumps(told).replace("/", "\\/").encode()
        return Reply(200, {"X-Auth": request.headers["authorization"]}, body)

    receiver.respond = echo
    await hl.publish(app, "ping", {})

    (delivery,) = await finished(hl, app)
    basic = base64.b64encode(b"u@x:p#w-planted").decode()
    assert receiver.requests[0].headers["authorization"] == f"Basic {basic}"
    (attempt,) = delivery.attempts
    assert json.loads(attempt.response) == ["/?key=***&v=1", "***", "***", "whsec_***="]
    assert dict(attempt.response_headers)["x-auth"] == "Basic ***"
    assert "planted" not in delivery.model_dump_json()


async def test_https_is_checked_against_the_operators_authority(hl, app, authority):
    def serving(ca):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        ca.issue_cert("127.0.0.1").configure_cert(context)
        return Receiver(tls=context)

    async with serving(authority) as known, serving(trustme.CA()) as unknown:
        good = await hl.create_endpoint(app, known.url())
        bad = await hl.create_endpoint(app, unknown.url("/?key=planted"), policy="none")
        await hl.publish(app, "ping", {})
        deliveries = await finished(hl, app, 2)

    assert {d.endpoint_id: d.reason for d in deliveries} == {good.id: None, bad.id: "tls_error"}
    assert (len(known.requests), len(unknown.requests)) == (1, 0)
    assert not any("planted" in delivery.model_dump_json() for delivery in deliveries)


async def test_odd_responses_are_recorded_and_rendered(hl, app, receiver):
    async def endless():
        yield b"HTTP/1.1 200 OK\r\n\r\n"
        while True:
            yield b"x" * 65536

    answers = {
        "/binary": Reply(body=b"\x00\xff\xfe"),
        "/latin": Reply(200, {"content-type": "text/plain; charset=utf-8"}, b"caf\xe9"),
        "/header": b"HTTP/1.1 200 OK\r\nX-Odd: \xff\x80\r\ncontent-length: 0\r\n\r\n",
        "/early": b"HTTP/1.1 103 Early Hints\r\nLink: </a>\r\n\r\n" + bytes(Reply(body=b"late")),
        "/bomb": Reply(200, {"content-encoding": "gzip"}, gzip.compress(bytes(5_000_000))),
        "/endless": endless(),
        "/cut?key=a-long-planted-token": Reply(body=b"." * (16384 - 14) + b"a-long-planted-token"),
        "/many?" + "&".join(f"planted{n}" for n in range(300)): Reply(body=b"." * 16000),
    }
    receiver.respond = lambda request: answers[request.target.decode()]
    paths = {(await hl.create_endpoint(app, receiver.url(path))).id: path for path in answers}
    await hl.publish(app, "ping", {})

    deliveries = await finished(hl, app, len(answers))
    assert {delivery.status for delivery in deliveries} == {"success"}
    got = {paths[d.endpoint_id].partition("?")[0]: d.attempts[0] for d in deliveries}
    assert got["/binary"].response == "\x00\ufffd\ufffd"
    assert got["/latin"].response == "caf\ufffd"
    assert dict(got["/header"].response_headers)["x-odd"] == "\xff\x80"
    assert (got["/early"].response, got["/early"].response_status_code) == ("late", 200)
    assert len(got["/bomb"].response) < 16384
    assert got["/endless"].response == "x" * 16384
    assert got["/cut"].response.endswith("...***")
    assert got["/many"].response == "***"
