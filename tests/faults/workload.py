"""Seeded traffic: publishers that note what they were told, and receivers that misbehave."""

import asyncio
import itertools
import json
import random
import time
from collections import Counter
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass, field

import httpx
from aiokafka import AIOKafkaProducer

from hookledger import HookledgerError
from tests.support.receiver import Receiver, hang
from tests.support.waiting import eventually

TIMEOUT_S = 1
PROBE_MESSAGES = 24
PROBE_WIDTH = 4
_KINDS = ("healthy", "flaky", "slow")
_TARGET = "/{kind}/{number}/a%3ab//c?k=1&k=2&bare"
# Any parser in between would change one of these.
_PAYLOAD = '{"z":1, "n":%d,"a":18446744073709551617,"p":1.10,"e":1E6,"s":"é\\u00e9","pad":"%s"}'


@dataclass
class Publish:
    way: str
    app: str
    payload: bytes
    ids: set[str] = field(default_factory=set)
    """Every id that a 202 gave for it."""
    confirmed: bool = False
    errors: int = 0


class Workload:
    def __init__(self, cluster, seed):
        self.publishes: list[Publish] = []
        self.endpoints = {}
        """By id: the request target, and the secret."""
        self.receiver = Receiver(self._respond)
        self.in_flight = 0
        self.hurried = False
        self._cluster = cluster
        self._seed = seed
        self._apps = []
        self._seen = Counter()
        self._clients = {}
        self._mended = False
        self._stopping = False
        self._unstuck = asyncio.Event()

    async def __aenter__(self):
        self._open = AsyncExitStack()
        await self._open.enter_async_context(self.receiver)
        hl = await self.client(self._cluster["ingest"])
        await hl.put_policy("brief", [0.2, 0.5, 1])
        for number in range(5):
            self._apps.append((await hl.create_app(f"Shop {number}", policy="brief")).id)
            for kind in _KINDS:
                await self._add_endpoint(hl, number, kind)
        await self._add_endpoint(hl, 0, "hanging", max_concurrency=2)
        stuck = {"event_types": ["probe"], "timeout_seconds": 60, "max_concurrency": PROBE_WIDTH}
        await self._add_endpoint(hl, 0, "stuck", **stuck)
        return self

    async def __aexit__(self, *exc_info):
        await self._open.aclose()

    async def client(self, replica):
        if replica not in self._clients:
            client = self._cluster.client(replica)
            self._clients[replica] = await self._open.enter_async_context(client)
        return self._clients[replica]

    @asynccontextmanager
    async def publishing(self):
        """On leaving, each publisher finishes what it has begun."""
        async with asyncio.TaskGroup() as tasks:
            for way in ("single", "keyed", "batch", "kafka"):
                tasks.create_task(self._keep_publishing(way, random.Random(f"{self._seed}{way}")))
            yield
            self._stopping = True

    async def probe(self, within_s):
        """Sticks one endpoint. Returns the requests for a run of messages, while it stayed so."""
        first, hl = len(self.receiver.requests), await self.client(self._cluster["ingest"])
        made = [self._new("probe", self._apps[0], 0) for _ in range(PROBE_MESSAGES)]
        await self._send_batch(hl, made, None, event_type="probe")
        ids = {id_ for publish in made for id_ in publish.ids}

        def seen(kind=b""):
            requests = self.receiver.requests[first:]
            return [r for r in requests if r.headers["webhook-id"] in ids and kind in r.target]

        with suppress(AssertionError):
            await eventually(lambda: seen(b"stuck") and len(seen(b"healthy")) >= len(ids), within_s)
        self._unstuck.set()
        self._mended = True
        return seen()

    async def _add_endpoint(self, hl, number, kind, **fields):
        app, target = self._apps[number], _TARGET.format(kind=kind, number=number)
        fields = {"timeout_seconds": TIMEOUT_S} | fields
        endpoint = await hl.create_endpoint(app, self.receiver.url(target), **fields)
        self.endpoints[endpoint.id] = (target.encode(), await hl.endpoint_secret(app, endpoint.id))

    async def _respond(self, request):
        kind = request.target.split(b"/")[1]
        key = (request.target, json.loads(request.body)["n"])
        self._seen[key] += 1
        chance = random.Random(f"{self._seed}{key}{self._seen[key]}").random()
        self.in_flight += 1
        try:
            if kind == b"slow":
                await asyncio.sleep(0.2 + 0.4 * chance)
            elif kind == b"stuck":
                await self._unstuck.wait()
            elif kind == b"hanging" and not self._mended:
                await hang(request)
        finally:
            self.in_flight -= 1
        if kind == b"flaky" and chance < 0.5:
            return b"" if chance < 0.1 else 500
        return 200

    async def _keep_publishing(self, way, rng):
        async with AsyncExitStack() as held:
            if way == "kafka":
                self._producer = await held.enter_async_context(self._kafka_producer())
            while not self._stopping:
                app = rng.choice(self._apps)
                count = rng.randint(2, 4) if way == "batch" else 1
                sizes = rng.choices((0, 500, 20_000, 300_000), (60, 30, 9, 1), k=count)
                await self._publish(way, [self._new(way, app, size) for size in sizes], rng)
                rest_until = time.monotonic() + rng.uniform(0.2, 1.2)
                await eventually(lambda until=rest_until: self.hurried or time.monotonic() > until)

    def _kafka_producer(self):
        return AIOKafkaProducer(
            bootstrap_servers=self._cluster.servers.kafka_bootstrap,
            enable_idempotence=True,
            request_timeout_ms=120_000,
        )

    def _new(self, way, app, size):
        payload = (_PAYLOAD % (len(self.publishes), "x" * size)).encode()
        self.publishes.append(publish := Publish(way, app, payload))
        return publish

    async def _publish(self, way, made, rng):
        """Those with a key are sent until confirmed, and one in four once more."""
        first = made[0]
        if way == "kafka":
            record = b'{"app":"%b","eventType":"order","payload":%b}'
            value = record % (first.app.encode(), first.payload)
            await self._producer.send_and_wait(self._cluster.topic("requests"), value)
            first.confirmed = True
            return
        key = None if way == "single" else f"key-{json.loads(first.payload)['n']}"
        wanted = 2 if key and rng.random() < 0.25 else 1
        send = self._send_batch if way == "batch" else self._send_one
        for turn in itertools.count(rng.randrange(2)):
            ingests = [r for r in self._cluster.replicas if r.name == "ingest"]
            if await self._tried(send, ingests[turn % len(ingests)], made, key):
                wanted -= 1
            else:
                await asyncio.sleep(0.2)
            if not (wanted and key):
                return

    async def _tried(self, send, replica, made, key):
        try:
            await send(await self.client(replica), made, key)
        except (httpx.TransportError, HookledgerError) as error:
            if isinstance(error, HookledgerError) and error.status != 503:
                raise
            for publish in made:
                publish.errors += 1
            return False
        return True

    async def _send_one(self, hl, made, key):
        (publish,) = made
        message = await hl.publish(publish.app, "order", publish.payload, idempotency_key=key)
        publish.ids.add(message.id)
        publish.confirmed = True

    async def _send_batch(self, hl, made, key, event_type="order"):
        messages = [{"event_type": event_type, "payload": publish.payload} for publish in made]
        results = await hl.publish_batch(made[0].app, messages, idempotency_key=key)
        for publish, result in zip(made, results, strict=True):
            if result.id:
                publish.ids.add(result.id)
                publish.confirmed = True
        if refused := next((result for result in results if result.code), None):
            status = 503 if refused.code == "unavailable" else 400
            raise HookledgerError(status, refused.code, refused.detail)
