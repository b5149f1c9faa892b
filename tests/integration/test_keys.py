"""Making, using and revoking keys, and the audit trail."""

import secrets

import pytest

from tests.support.tenants import bearer, make_key
from tests.support.waiting import eventually

PING = {"eventType": "ping", "payload": {}}


async def test_publisher_key_works_until_it_is_revoked(hl):
    uid = secrets.token_hex(4)
    await hl.create_app("Acme", uid=uid)
    key = await make_key(hl, "publisher", uid)

    async def publish():
        return (await hl.http.post(f"/app/{uid}/msg", json=PING, headers=bearer(key))).status_code

    assert await publish() == 202
    listed = await hl.http.get("/key", params={"role": "publisher"})
    assert key["id"] in listed.text
    assert key["token"] not in listed.text
    assert (await hl.http.delete(f"/key/{key['id']}")).status_code == 204
    assert await publish() == 401


async def test_new_and_revoked_keys_hold_on_another_replica_at_once(cluster, hl):
    key = await make_key(hl, "reader")
    urls = [cluster["query"].url + path for path in ("/api/v1/app", "/metrics")]
    assert [(await hl.http.get(url, headers=bearer(key))).status_code for url in urls] == [200, 200]
    await hl.http.delete(f"/key/{key['id']}")
    assert (await hl.http.get(urls[0], headers=bearer(key))).status_code == 401


async def test_key_follows_its_app_and_not_the_uid(hl):
    uid = secrets.token_hex(4)
    first = await hl.create_app("First", uid=uid)
    key = bearer(await make_key(hl, "portal", uid))
    await hl.update_app(first.id, uid=None)
    await hl.create_app("Second", uid=uid)
    assert (await hl.http.get(f"/app/{uid}", headers=key)).status_code == 404
    assert (await hl.http.get(f"/app/{first.id}", headers=key)).status_code == 200
    await hl.delete_app(first.id)
    assert (await hl.http.get(f"/app/{first.id}", headers=key)).status_code in (401, 404)


async def test_portal_token_ends_by_expiry_logout_or_expire_all(hl, app):
    brief, left, named, kept = [
        await make_key(hl, "portal", app, **fields)
        for fields in ({"expiry": 1}, {}, {"sessionId": "s1"}, {})
    ]

    async def status(key):
        return (await hl.http.get(f"/app/{app}", headers=bearer(key))).status_code

    async def expired():
        return await status(brief) == 401

    await hl.http.post("/auth/logout", headers=bearer(left))
    await hl.http.post(f"/auth/app/{app}/expire-all", json={"sessionIds": ["s1"]})
    await eventually(expired)
    assert [await status(key) for key in (left, named, kept)] == [401, 401, 200]
    assert kept["url"].endswith(f"#token={kept['token']}")


async def test_portal_link_with_fewer_capabilities_is_read_only(hl, app):
    key = bearer(await make_key(hl, "portal", app, capabilities=["ViewBase"]))
    response = await hl.http.post(f"/app/{app}/endpoint", json={"url": "a.test"}, headers=key)
    assert response.status_code == 403


async def test_repeated_request_gives_the_same_token(hl):
    headers, body = {"idempotency-key": secrets.token_hex()}, {"role": "reader", "name": "once"}
    first, second = [(await hl.http.post("/key", json=body, headers=headers)).json() for _ in "12"]
    assert first == second


@pytest.mark.parametrize("role", ["publisher", "reader"])
async def test_key_that_would_reach_more_than_its_apps_is_refused(hl, app, role):
    body = {"role": role, "name": "k", "apps": [] if role == "publisher" else [app]}
    response = await hl.http.post("/key", json=body)
    assert (response.status_code, response.json()["detail"][0]["loc"]) == (422, ["body", "apps"])


async def test_audit_trail_says_who_changed_what_without_the_values(hl, app):
    endpoint = await hl.create_endpoint(app, "http://127.0.0.1:9/")
    portal = bearer(await make_key(hl, "portal", app, sessionId="support"))
    change = {"url": "http://127.0.0.1:9/hush", "timeoutSeconds": 5}
    await hl.http.patch(f"/app/{app}/endpoint/{endpoint.id}", json=change, headers=portal)
    await hl.delete_app(app)

    response = await hl.http.get("/audit", params={"app": app, "order": "ascending"})
    trail = [
        (e["actor"].split()[0], e["action"], e["kind"], e["fields"])
        for e in response.json()["data"]
    ]
    assert trail == [
        ("operator", "created", "app", []),
        ("operator", "created", "endpoint", []),
        ("operator", "created", "key", []),
        ("support", "changed", "endpoint", ["url", "timeoutSeconds"]),
        ("operator", "deleted", "app", []),
    ]
    assert "hush" not in response.text
