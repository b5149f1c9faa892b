"""Every route in the OpenAPI document, with every kind of key and with another app's ids."""

import re

import pytest

from tests.support.tenants import bearer, make_key, make_tenant, routes_of

A = "/app/{app}"
E, M = A + "/endpoint/{endpoint}", A + "/msg/{msg}"


def routes(*lines):
    return {f"{method} {line.split()[-1]}" for line in lines for method in line.split()[:-1]}


SVIX_REPLAYS = ("recover", "replay-missing", "bulk-replay")
PUBLIC = routes("GET /health", "GET /health/ping")
# Who may call each route, besides operators. A new route fails the walk until it is listed.
CALLERS = {
    "": routes(
        "POST /app",
        f"PUT PATCH DELETE {A}",
        f"PUT DELETE {A}/channel/{{name}}",
        f"PUT DELETE {A}/bundle/{{name}}",
        f"DELETE {M}/content",
        f"DELETE {M}/attempt/{{attempt}}/content",
        "PUT DELETE /policy/{name}",
        "POST /event-type",
        "PUT PATCH DELETE /event-type/{name}",
        "GET POST /key",
        "GET DELETE /key/{key}",
        "POST /auth/app-portal-access/{app}",
        "POST /auth/app/{app}/expire-all",
    ),
    "reader": routes("GET /app", "GET /audit", "GET /publish", "GET /publish/{publish}"),
    "reader portal viewer": {
        f"GET {path}"
        for path in (
            *(A + rest for rest in ("", "/endpoint", "/msg", "/reliability")),
            *(
                f"{A}/{source}{rest}"
                for source in ("channel", "bundle")
                for rest in ("", "/{name}")
            ),
            *(E + rest for rest in ("", "/headers", "/connection", "/msg", "/stats")),
            *(M + rest for rest in ("", "/endpoint", "/attempt/{attempt}")),
            f"{A}/attempt/endpoint/{{endpoint}}",
            f"{A}/attempt/msg/{{msg}}",
            *("/delivery" + rest for rest in ("", "/summary", "/{delivery}")),
            *("/attempt", "/replay", "/replay/{replay}", "/background-task/{replay}"),
            *(f"/{named}{rest}" for named in ("policy", "event-type") for rest in ("", "/{name}")),
        )
    },
    "portal": routes(
        f"POST {A}/endpoint",
        f"PUT PATCH DELETE {E}",
        f"GET {E}/secret",
        f"POST {E}/secret/rotate",
        f"PUT PATCH {E}/headers",
        f"POST PATCH {E}/connection",
        f"DELETE {E}/connection/{{kind}}/{{name}}",
        *(f"POST {E}/{act}" for act in ("send-example", *SVIX_REPLAYS)),
        f"POST {M}/endpoint/{{endpoint}}/resend",
        *(f"POST {path}" for path in ("/delivery/retry", "/delivery/{delivery}/retry", "/replay")),
        "DELETE /replay/{replay}",
    ),
    "publisher": routes(f"POST {A}/msg", f"POST {A}/msg/batch", f"POST {A}/job"),
    "portal viewer": routes("POST /auth/logout"),
}
SINCE = {"since": "2020-01-01"}
ROLES = ("operator", "reader", "publisher", "portal", "viewer")
# Valid, so that only the ids can be why a request is refused.
BODIES = {
    f"{A}/endpoint": {"url": "http://127.0.0.1:9/"},
    E: {"url": "http://127.0.0.1:9/"},
    f"{E}/headers": {"headers": {"x": "y"}},
    f"{E}/connection": {"channels": ["absent"]},
    f"{A}/msg": {"eventType": "ping", "payload": {}},
    f"{A}/job": {"id": "j", "kind": "upload", "subject": "rss", "status": "success"},
    f"{A}/msg/batch": {"messages": []},
    **{f"{E}/{act}": SINCE for act in SVIX_REPLAYS},
}


def may(role, route):
    return role == "operator" or any(
        role in who.split() and route in r for who, r in CALLERS.items()
    )


@pytest.fixture
async def guarded(hl):
    """With logging out last."""
    found = set(await routes_of(hl)) - PUBLIC
    assert found - set().union(*CALLERS.values()) == set()
    return sorted(found, key=lambda route: (route == "POST /auth/logout", route))


@pytest.fixture
async def ours(hl, receiver):
    return await make_tenant(hl, receiver.url("/?token=s3cret-in-url"))


@pytest.fixture
async def theirs(hl, receiver):
    receiver.respond = lambda request: 500
    return await make_tenant(hl, receiver.url())


@pytest.mark.parametrize("token", ["", "Bearer wrong", "Bearer hl_" + "0" * 48, "Basic eDp5"])
async def test_every_route_needs_a_token(hl, guarded, token):
    for route in guarded:
        method, path = route.split()
        response = await hl.http.request(method, path, headers={"authorization": token})
        assert (route, response.status_code) == (route, 401)


async def test_each_kind_of_key_reaches_its_routes_and_no_others(hl, guarded, ours):
    for role in ROLES:
        key = bearer(await make_key(hl, role, ours.app))
        for route in guarded:
            method, template = route.split()
            # A body that nothing takes, and ids that nothing has, so that the walk changes nothing.
            absent = {"endpoint": "absent", "msg": "absent"} if method != "GET" else {}
            if route == f"DELETE {A}" and role == "operator":
                absent["app"] = "absent"
            path = ours.fill(template, **absent)
            response = await hl.http.request(method, path, headers=key, json=[])
            assert response.status_code < 500
            assert response.status_code != 401
            assert (role, route, response.status_code != 403) == (role, route, may(role, route))


@pytest.mark.parametrize("role", ["portal", "viewer", "publisher"])
async def test_another_apps_ids_are_not_found(hl, guarded, ours, theirs, role):
    key = bearer(await make_key(hl, role, ours.app))
    for route in (route for route in guarded if may(role, route)):
        method, template = route.split()
        foreign = set(re.findall(r"\{(\w+)\}", template)) & set(vars(theirs))
        paths = {ours.fill(template, **{name: getattr(theirs, name)}) for name in foreign}
        for path in paths | ({theirs.fill(template)} if foreign else set()):
            body = BODIES.get(template, {})
            response = await hl.http.request(method, path, headers=key, json=body)
            assert (route, path, response.status_code) == (route, path, 404)
    assert len((await hl.get_delivery(theirs.delivery)).attempts) == 1


async def test_no_filter_shows_a_portal_another_apps_rows(hl, guarded, ours, theirs):
    key = bearer(await make_key(hl, "portal", ours.app))
    filters = [{}, {"format": "jsonl"}, {"app": ""}]
    filters += [{name: getattr(theirs, name)} for name in ("app", "endpoint", "msg", "delivery")]
    filters += [{"endpoint_id": theirs.endpoint}]
    for route in (route for route in guarded if route.startswith("GET") and may("portal", route)):
        for params in filters:
            response = await hl.http.get(ours.fill(route[4:]), headers=key, params=params)
            assert response.status_code < 500
            if response.is_success:
                assert not any(id_ in response.text for id_ in theirs.ids), (route, params)
    summary = (await hl.http.get("/delivery/summary", headers=key)).json()
    assert (summary["total"], summary["success"]) == (1, 1)


async def test_portal_cannot_retry_or_replay_for_another_app(hl, ours, theirs):
    key = bearer(await make_key(hl, "portal", ours.app))
    bulk = await hl.http.post("/delivery/retry", json={"ids": [theirs.delivery]}, headers=key)
    assert (bulk.json()["queued"], bulk.json()["skipped"]) == (0, 1)
    for body in ({"app": theirs.app}, {"endpoint": theirs.endpoint}):
        assert (await hl.http.post("/replay", json=SINCE | body, headers=key)).status_code == 404
    replay = (await hl.http.post("/replay", json=SINCE | {"app": theirs.app})).json()["id"]
    for method, path in (("GET", "replay"), ("GET", "background-task"), ("DELETE", "replay")):
        assert (await hl.http.request(method, f"/{path}/{replay}", headers=key)).status_code == 404
    assert (await hl.http.get("/replay", headers=key)).json()["data"] == []


async def test_only_those_who_may_edit_an_endpoint_see_its_whole_url(hl, ours):
    for role in ("operator", "reader", "portal", "viewer"):
        key = bearer(await make_key(hl, role, ours.app))
        for template in (E, A + "/endpoint"):
            text = (await hl.http.get(ours.fill(template), headers=key)).text
            assert ("s3cret-in-url" in text) == (role in ("operator", "portal"))
