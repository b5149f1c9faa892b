"""Planted secrets turn up nowhere in the clear."""

import base64
import secrets

import bson
from pymongo import MongoClient

from hookledger_cli.ports import free_ports
from tests.support.cluster import TOKEN
from tests.support.kafka import records
from tests.support.receiver import Reply, hang
from tests.support.tenants import Tenant, bearer, make_key, routes_of
from tests.support.waiting import finished


def echo(request):
    """As a careless receiver's error page does."""
    if request.target.startswith(b"/hang"):
        return hang(request)
    said = {k: v for k, v in request.headers.items() if "signature" not in k}
    return Reply(404, {"x-path": request.target.decode()}, f"{request.target} {said}".encode())


async def test_planted_secrets_appear_nowhere(cluster, hl, app, receiver):
    password, query, header, bot, hook, key = planted = [secrets.token_hex(12) for _ in range(6)]
    signing = base64.b64encode(key.encode()).decode()
    receiver.respond = echo
    places = (f"127.0.0.1:{receiver.port}", f"127.0.0.1:{free_ports(1)[0]}", "[::1]:9", "a.invalid")
    urls = [f"http://user:{password}@{place}/?token={query}" for place in places]
    urls += [urls[0].replace("http", "https"), receiver.url(f"/hang?token={query}")]
    shared = {"policy": "none", "timeout_seconds": 0.5}
    for url in urls:
        await hl.create_endpoint(
            app, url, secret=f"whsec_{signing}", headers={"x-api-key": header}, **shared
        )
    await hl.create_endpoint(app, receiver.url(f"/services/T1/B1/{hook}"), kind="slack", **shared)
    await hl.http.post(f"/app/{app}/endpoint", json={"kind": "slack", "token": bot})
    bad = (
        {"url": f"ftp://{password}@a.test/"},
        {"url": "a.test", "headers": {"x": header + "\n\0"}},
    )
    refusals = [await hl.http.post(f"/app/{app}/endpoint", json=body) for body in bad]
    reader, publisher = [await make_key(hl, role, app) for role in ("reader", "publisher")]
    for body in ({"eventType": "ping", "payload": {}}, {}):
        await hl.http.post(f"/app/{app}/msg", json=body, headers=bearer(publisher))
    deliveries = await finished(hl, app, len(urls) + 2)
    assert any(header in request.headers.values() for request in receiver.requests)

    seen = {f"refusal {n}": response.content for n, response in enumerate(refusals)}
    for route in (route for route in await routes_of(hl) if route.startswith("GET")):
        for each in (
            deliveries if "{endpoint}" in route or "{delivery}" in route else deliveries[:1]
        ):
            tenant = Tenant(app, each.endpoint_id, each.msg_id, each.id, each.attempts[0].id)
            path = tenant.fill(route[4:])
            seen[path] = (await hl.http.get(path, headers=bearer(reader))).content
    for replica in cluster.replicas:
        seen[f"{replica.name}'s log"] = replica.log.encode()
        seen[f"{replica.name}'s metrics"] = (await hl.http.get(f"{replica.url}/metrics")).content
    for topic in ("config", "deliveries", "attempts"):
        seen[topic] = b"".join(await records(cluster, topic))
    with MongoClient(cluster.servers.mongo_url) as mongo:
        for name in (database := mongo[cluster.prefix]).list_collection_names():
            seen[f"MongoDB's {name}"] = b"".join(map(bson.encode, database[name].find()))

    basic = base64.b64encode(f"user:{password}".encode()).decode()
    words = [*planted, signing, basic, reader["token"], publisher["token"], TOKEN]
    assert b"x-api-key" in seen["MongoDB's attempts"]
    assert [(place, word) for place in seen for word in words if word.encode() in seen[place]] == []
