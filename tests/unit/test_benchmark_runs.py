"""The driver against a small sender with the Svix API, which can be told to misbehave."""

import asyncio
import json
from collections import Counter
from contextlib import asynccontextmanager, suppress
from dataclasses import replace

import aiohttp
import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer as Listener

from benchmarks.bench import Bench, Sizes
from benchmarks.scenarios import ALL
from benchmarks.server import Server
from benchmarks.session import run_session
from hookledger import Hookledger

SMALL = Sizes(
    messages=30,
    warm_up=0,
    seconds=0.1,
    payload_bytes=16_384,
    apps=2,
    connections=4,
    stuck=5,
    crowd=3,
    crowd_stuck=2,
    backlog=20,
    patience_seconds=20,
)


class Sender:
    """With `fault`, it mishandles the seventh message. `plain` leaves out Hookledger's routes."""

    def __init__(self, session, fault, plain):
        self.session, self.fault, self.plain = session, fault, plain
        self.endpoints, self.tasks, self.keys = {}, [], []
        self.messages, self.made, self.done = 0, Counter(), Counter()
        self.resumed = asyncio.Event()

    def routes(self):
        shared = [
            web.post("/api/v1/app", self.create_app),
            web.post("/api/v1/app/{app}/endpoint", self.create_endpoint),
            web.post("/api/v1/app/{app}/msg", self.publish),
        ]
        ours = [
            web.post("/api/v1/app/{app}/msg/batch", self.publish_batch),
            web.patch("/api/v1/app/{app}/endpoint/{endpoint}", self.resume),
            web.get("/api/v1/delivery/summary", self.summary),
        ]
        return shared if self.plain else shared + ours

    async def create_app(self, request):
        self.endpoints[app := f"app_{len(self.endpoints)}"] = []
        return web.json_response({"id": app}, status=201)

    async def create_endpoint(self, request):
        endpoint = {"id": "ep", **await request.json()}
        self.endpoints[request.match_info["app"]].append(endpoint)
        return web.json_response(endpoint, status=201)

    async def resume(self, request):
        self.resumed.set()
        times = {"createdAt": 0, "updatedAt": 0, "timeoutSeconds": 1, "maxConcurrency": 1}
        flags = {"disabled": False, "paused": False}
        return web.json_response({"id": "ep", "kind": "webhook", **flags, **times})

    async def publish(self, request):
        self.keys.append(request.headers.get("idempotency-key"))
        result = self.accept(request.match_info["app"], await request.json())
        return web.json_response(result, status=503 if "code" in result else 202)

    async def publish_batch(self, request):
        app, messages = request.match_info["app"], (await request.json())["messages"]
        return web.json_response({"data": [self.accept(app, m) for m in messages]}, status=202)

    async def summary(self, request):
        made, done = self.made[request.query["app"]], self.done[request.query["app"]]
        counts = {"total": made, "success": done, "failed": 0, "pending": made - done}
        return web.json_response({**counts, "byKind": {}})

    def accept(self, app, message):
        self.messages += 1
        fault = self.fault if self.messages == 7 else None
        if fault == "refuse":
            return {"code": "unavailable", "detail": "Busy."}
        for endpoint in self.endpoints[app]:
            if message["eventType"] in endpoint.get("eventTypes", [message["eventType"]]):
                self.made[app] += 1
                self.tasks.append(asyncio.create_task(self.deliver(app, endpoint, message, fault)))
        return {"id": "msg"}

    async def deliver(self, app, endpoint, message, fault):
        if endpoint.get("paused") and fault != "leak":
            await self.resumed.wait()
        for _ in range({"lose": 0, "repeat": 2}.get(fault, 1)):
            with suppress(aiohttp.ClientConnectionError):
                body = json.dumps(message["payload"], sort_keys=True)
                (await self.session.post(endpoint["url"], data=body)).release()
        self.done[app] += fault not in ("forget", "leak")


@asynccontextmanager
async def bench_of(*, fault=None, plain=False, **sizes):
    async with aiohttp.ClientSession() as session:
        sender, app = Sender(session, fault, plain), web.Application()
        app.add_routes(sender.routes())
        async with Listener(app) as listener, Hookledger(str(listener.make_url("")), "t") as client:
            yield Bench(Server(client), replace(SMALL, **sizes)), sender
        sender.resumed.set()
        await asyncio.wait_for(asyncio.gather(*sender.tasks), 20)


async def test_every_scenario_counts_against_a_sound_sender():
    async with bench_of() as (bench, sender):
        session = await run_session(
            bench, [n for n in ALL if n != "replay"], yardstick_seconds=0.01
        )
    assert (session.void, session.notes) == ([], [])
    assert {result.name: result.deliveries for result in session.results} == {
        **dict.fromkeys(["single", "keyed", "slow", "batch", "steady"], 30),
        **dict.fromkeys(["neighbour", "crowd", "backlog neighbour"], 10),
        **dict.fromkeys(["backlog fill", "backlog drain"], 20),
        "fan-out": 60,
    }
    stuck = 5 + 3 * 2
    assert sender.made.total() == 5 * 30 + 3 * 10 + 20 + 60 + stuck
    assert set(sender.keys[:30]) == {None}
    assert len(set(sender.keys[30:60])) == 30


@pytest.mark.parametrize(
    ("scenario", "fault", "cause"),
    [
        ("single", "refuse", 'refused: 503 {"code": "unavailable"'),
        ("batch", "refuse", 'refused: 202 "code": "unavailable"'),
        ("steady", "refuse", "refused: 503"),
        ("single", "lose", "only 29 of 30 deliveries arrived"),
        ("single", "repeat", "1 repeated"),
        ("single", "forget", "only 14 of 15 are success"),
    ],
)
async def test_one_mishandled_message_voids_the_run(scenario, fault, cause):
    async with bench_of(fault=fault, patience_seconds=1.5) as (bench, _):
        session = await run_session(bench, [scenario], yardstick_seconds=0.01)
    assert session.results == []
    assert cause in session.void[0]


async def test_delivery_to_a_paused_endpoint_voids_the_drain():
    async with bench_of(fault="leak") as (bench, _):
        session = await run_session(bench, ["backlog"], yardstick_seconds=0.01)
    assert "backlog drain" not in [result.name for result in session.results]
    assert "1 deliveries reached a paused endpoint" in session.void[0]


async def test_what_a_plain_svix_server_lacks_is_skipped_and_said():
    async with bench_of(plain=True) as (bench, _):
        session = await run_session(bench, ["single", "batch"], yardstick_seconds=0.01)
    [result] = session.results
    assert (result.name, result.history_seconds, session.void) == ("single", None, [])
    assert session.notes == [
        "History was not checked: the server has no /delivery/summary.",
        "Skipped batch: the server takes no batches.",
    ]
