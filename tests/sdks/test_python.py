"""The official `svix` package, 1.x or 2.x, through every route that it shares with Hookledger."""

import json
import os
import re
import secrets
from contextlib import AsyncExitStack
from datetime import UTC, datetime
from pathlib import Path
from textwrap import dedent

import pytest
import svix
from svix import api
from svix.exceptions import HttpError, HTTPValidationError

from tests.support.cluster import TOKEN
from tests.support.receiver import Reply
from tests.support.waiting import eventually

MAJOR = svix.__version__.partition(".")[0]
# What the two major versions name differently.
PUT, PUT_HEADERS, TYPES, ENDPOINT_PUT, EVENT_TYPE_PUT = {
    "1": ("update", "update_headers", "filter_types", "EndpointUpdate", "EventTypeUpdate"),
    "2": ("upsert", "set_headers", "event_types", "EndpointUpsertIn", "EventTypeUpsertIn"),
}[MAJOR]
OWN_SECRET = "whsec_" + "b3du" * 8


@pytest.fixture
async def connect(cluster, monkeypatch):
    assert os.environ.get("SVIX_MAJOR", MAJOR) == MAJOR
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    async with AsyncExitStack() as clients:

        def connected(token):
            client = api.SvixAsync(token, api.SvixOptions(server_url=cluster["ingest"].url))
            # The package has no public way to close its connections.
            clients.push_async_callback(client._httpx_client.aclose)
            return client

        yield connected


@pytest.fixture
def sdk(connect):
    return connect(TOKEN)


async def refused(status, call):
    with pytest.raises((HttpError, HTTPValidationError)) as caught:
        await call
    assert caught.value.status_code == status


def ids(page):
    return [row.id for row in page.data]


async def test_application(sdk):
    apps, uid = sdk.application, secrets.token_hex(8)
    await sdk.health.get()
    made = await apps.create(api.ApplicationIn(name="Acme", uid=uid, metadata={"plan": "pro"}))
    assert (await apps.get_or_create(api.ApplicationIn(name="Other", uid=uid))).id == made.id
    await refused(409, apps.create(api.ApplicationIn(name="Other", uid=uid)))
    await refused(422, apps.create(api.ApplicationIn(name="")))
    assert await apps.get(uid) == made
    assert ids(await apps.list(api.ApplicationListOptions(limit=1))) == [made.id]
    patched = await apps.patch(uid, api.ApplicationPatch(name="Acme Ltd"))
    assert (patched.name, patched.metadata) == ("Acme Ltd", {"plan": "pro"})
    put = await getattr(apps, PUT)(uid, api.ApplicationIn(name="Acme Inc", uid=uid))
    assert (put.id, put.name, put.metadata) == (made.id, "Acme Inc", {})
    await apps.delete(uid)
    await refused(404, apps.get(made.id))


async def test_event_type(sdk):
    types, name = sdk.event_type, f"order.{secrets.token_hex(4)}"
    schemas = {"1": {"type": "object"}}
    made = await types.create(api.EventTypeIn(name=name, description="Paid", schemas=schemas))
    assert (await types.get(name), made.schemas) == (made, schemas)
    assert (await types.patch(name, api.EventTypePatch(deprecated=True))).deprecated
    put = await getattr(types, PUT)(name, getattr(api, EVENT_TYPE_PUT)(description="Settled"))
    assert put.description == "Settled"

    async def listed(**options):
        page = await types.list(api.EventTypeListOptions(limit=250, **options))
        return name in [row.name for row in page.data]

    assert await listed()
    await types.delete(name)
    assert (await listed(), await listed(include_archived=True)) == (False, True)
    await types.delete(name, api.EventTypeDeleteOptions(expunge=True))
    await refused(404, types.get(name))


async def test_endpoint(sdk, app, receiver):
    endpoints, url = sdk.endpoint, receiver.url("/hook")
    fields = {"url": url, "uid": "main", TYPES: ["order.paid"]}
    made = await endpoints.create(app, api.EndpointIn(**fields, secret=OWN_SECRET))
    assert (await endpoints.get(app, "main"), getattr(made, TYPES)) == (made, ["order.paid"])
    assert ids(await endpoints.list(app)) == [made.id]
    assert (await endpoints.patch(app, "main", api.EndpointPatch(disabled=True))).disabled
    whole = getattr(api, ENDPOINT_PUT)(url=url, uid="main")
    put = await getattr(endpoints, PUT)(app, "main", whole)
    assert (put.id, put.disabled, getattr(put, TYPES)) == (made.id, False, None)

    headers = {"X-Team": "tea", "X-Old": "1", "Authorization": "Bearer planted"}
    await getattr(endpoints, PUT_HEADERS)(app, "main", api.EndpointHeadersIn(headers=headers))
    change = api.EndpointHeadersPatchIn(headers={"X-Team": "coffee"}, delete_headers=["X-Old"])
    await endpoints.patch_headers(app, "main", change)
    shown = await endpoints.get_headers(app, "main")
    assert (shown.headers, shown.sensitive) == ({"X-Team": "coffee"}, ["Authorization"])

    assert (await endpoints.get_secret(app, "main")).key == OWN_SECRET
    await endpoints.rotate_secret(app, "main", api.EndpointSecretRotateIn())
    rotated = (await endpoints.get_secret(app, "main")).key
    assert rotated != OWN_SECRET
    example = await endpoints.send_example(app, "main", api.EventExampleIn(event_type="ping"))
    (request,) = await receiver.wait_for(1)
    assert (request.headers["svix-id"], request.headers["x-team"]) == (example.id, "coffee")
    as_svix = {name: value for name, value in request.headers.items() if name.startswith("svix")}
    for secret in (OWN_SECRET, rotated):
        svix.Webhook(secret).verify(request.body, as_svix)

    await endpoints.delete(app, "main")
    await refused(404, endpoints.get(app, made.id))


async def test_message_and_its_attempts(sdk, hl, app, receiver):
    receiver.respond = lambda request: Reply(500 if b"2" in request.body else 200, body=b"seen")
    endpoint = (await hl.create_endpoint(app, receiver.url(), policy="none")).id
    messages, attempts = sdk.message, sdk.message_attempt
    first_in = api.MessageIn(event_type="a.paid", payload={"n": 1}, event_id="one", tags=["t"])
    first = await messages.create(app, first_in)
    second = await messages.create(app, api.MessageIn(event_type="a.lost", payload={"n": 2}))
    await refused(409, messages.create(app, first_in))
    content = api.MessageGetOptions(with_content=True)
    assert (await messages.get(app, "one", content)).payload == {"n": 1}
    page = await messages.list(app, api.MessageListOptions(limit=1))
    rest = await messages.list(app, api.MessageListOptions(limit=1, iterator=page.iterator))
    assert (ids(page), ids(rest), rest.done) == ([second.id], [first.id], True)
    for narrowed in ({"event_types": ["a.paid", "a.other"]}, {"tag": "t"}):
        assert ids(await messages.list(app, api.MessageListOptions(**narrowed))) == [first.id]

    async def both_ended():
        stats = await sdk.endpoint.get_stats(app, endpoint)
        return (stats.success, stats.fail, stats.pending) == (1, 1, 0)

    await eventually(both_ended)
    assert sorted(json.loads(request.body)["n"] for request in receiver.requests) == [1, 2]
    (attempt,) = (await attempts.list_by_msg(app, first.id)).data
    assert (attempt.status, attempt.response_status_code) == (api.MessageStatus.SUCCESS, 200)
    assert (await attempts.get(app, first.id, attempt.id)).response == "seen"
    failures = api.MessageAttemptListByEndpointOptions(status=api.MessageStatus.FAIL)
    (failure,) = (await attempts.list_by_endpoint(app, endpoint, failures)).data
    assert failure.msg_id == second.id
    assert ids(await attempts.list_attempted_messages(app, endpoint)) == [second.id, first.id]
    (destination,) = (await attempts.list_attempted_destinations(app, second.id)).data
    assert (destination.id, destination.status) == (endpoint, api.MessageStatus.FAIL)

    await attempts.expunge_content(app, first.id, attempt.id)
    assert (await attempts.get(app, first.id, attempt.id)).response != "seen"
    await messages.expunge_content(app, first.id)
    assert (await messages.get(app, first.id, content)).payload == {"expired": True}


async def test_what_is_missing_is_made_on_the_way(sdk, receiver):
    published, visited, put = (
        api.ApplicationIn(name="New", uid=secrets.token_hex()) for _ in "abc"
    )
    message = api.MessageIn(event_type="a", payload={}, application=published)
    await sdk.message.create(published.uid, message)
    access = api.AppPortalAccessIn(application=visited)
    await sdk.authentication.app_portal_access(visited.uid, access)
    await getattr(sdk.application, PUT)(put.uid, put)
    for app in (published, visited, put):
        assert (await sdk.application.get(app.uid)).name == "New"
    endpoint = getattr(api, ENDPOINT_PUT)(url=receiver.url(), uid="main", throttle_rate=5)
    assert (await getattr(sdk.endpoint, PUT)(put.uid, "main", endpoint)).throttle_rate == 5


async def test_portal_access(sdk, connect, app):
    access = await sdk.authentication.app_portal_access(app, api.AppPortalAccessIn())
    portal = connect(access.token)
    assert ids(await portal.endpoint.list(app)) == []
    await refused(403, portal.application.create(api.ApplicationIn(name="Mine")))
    await portal.authentication.logout()
    await refused(401, portal.endpoint.list(app))


def test_documented_move_keeps_ids_secrets_and_headers(cluster, monkeypatch):
    page = (Path(__file__).parents[2] / "docs" / "from-svix.md").read_text()
    exec(dedent(re.findall(r"```python\n(.*?)```", page, re.DOTALL)[1]), snippet := {})
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    client = api.Svix(TOKEN, api.SvixOptions(server_url=cluster["ingest"].url))
    with client._httpx_client:
        old_id = "app_" + secrets.token_hex(8)
        app = client.application.create(api.ApplicationIn(name="Old"))
        fields = {"url": "http://127.0.0.1:9/", "secret": OWN_SECRET, "headers": {"X-Team": "tea"}}
        endpoint = client.endpoint.create(app.id, api.EndpointIn(**fields, uid="ep_2Xk9"))
        snippet["copy_endpoint"](client, client, app.model_copy(update={"uid": old_id}), endpoint)
        assert client.endpoint.get_secret(old_id, "ep_2Xk9").key == OWN_SECRET
        assert client.endpoint.get_headers(old_id, "ep_2Xk9").headers == {"X-Team": "tea"}


async def test_resend_and_the_three_replays(sdk, app, receiver):
    receiver.respond = lambda request: 500
    endpoint = (await sdk.endpoint.create(app, api.EndpointIn(url=receiver.url()))).id
    await sdk.endpoint.patch(app, endpoint, api.EndpointPatch(disabled=True))
    await sdk.message.create(app, api.MessageIn(event_type="ping", payload={}))
    await sdk.endpoint.patch(app, endpoint, api.EndpointPatch(disabled=False))
    since = datetime(2020, 1, 1, tzinfo=UTC)

    async def run(starting):
        task = await starting

        async def finished():
            return (await sdk.background_task.get(task.id)).status == "finished"

        await eventually(finished)
        return len(receiver.requests)

    assert await run(sdk.endpoint.replay_missing(app, endpoint, api.ReplayIn(since=since))) == 1
    # Switching off fails the retry that is waiting, so that there is something to recover.
    await sdk.endpoint.patch(app, endpoint, api.EndpointPatch(disabled=True))

    async def failed():
        return (await sdk.endpoint.get_stats(app, endpoint)).fail

    await eventually(failed)
    receiver.respond = lambda request: 200
    await sdk.endpoint.patch(
        app, endpoint, api.EndpointPatch(disabled=False, url=receiver.url("/new"))
    )
    assert await run(sdk.endpoint.recover(app, endpoint, api.RecoverIn(since=since))) == 2
    assert await run(sdk.endpoint.bulk_replay(app, endpoint, api.BulkReplayIn(since=since))) == 3
    await sdk.message_attempt.resend(app, receiver.requests[0].headers["webhook-id"], endpoint)
    assert [request.target for request in await receiver.wait_for(4)] == [b"/"] + [b"/new"] * 3
