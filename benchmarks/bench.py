"""The steps that scenarios are made of."""

import asyncio
import time
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Any

from benchmarks.payloads import Payloads
from benchmarks.processes import metering
from benchmarks.publisher import Publisher, publishing
from benchmarks.receiver import Arrivals, receiving
from benchmarks.requests import EVENT_TYPE, Requests
from benchmarks.results import Latency, Result
from benchmarks.server import Server
from benchmarks.waiting import reach

_STUCK_EVENT_TYPE = "order.stuck"


@dataclass(frozen=True)
class Sizes:
    messages: int = 50_000
    warm_up: int = 50_000
    seconds: float = 15
    payload_bytes: int = 1024
    apps: int = 50
    connections: int = 128
    stuck: int = 2_000
    crowd: int = 500
    crowd_stuck: int = 20
    backlog: int = 1_000_000
    patience_seconds: float = 40


class Bench:
    """Each run makes its own apps and receiver, so nothing late can count towards the next."""

    def __init__(self, server: Server, sizes: Sizes) -> None:
        self.server = server
        self.sizes = sizes
        self._payloads = Payloads(sizes.payload_bytes)

    async def throughput(
        self, name: str, messages: int, *, endpoints: int = 1, delay_seconds: float = 0, **how: Any
    ) -> Result:
        """Deliveries a second, from the first publish to the last arrival."""
        arrivals = Arrivals(messages, endpoints)
        async with receiving(arrivals.record, delay_seconds) as receiver:
            apps = [await self.app(receiver.url, endpoints) for _ in range(self.sizes.apps)]
            requests = self.requests(apps, messages, **how)
            expected = {app: n * endpoints for app, n in requests.messages_by_app().items()}
            with metering(self.server.up_pid) as usage:
                started_at = await self.flood(requests)
                history_seconds = await self.settle(arrivals, expected)
        rate = arrivals.expected / (max(arrivals.times) - started_at)
        return Result(name, arrivals.expected, rate, history_seconds, usage)

    async def latency(
        self, name: str, per_second: int, *, hanging: int = 0, stuck: int = 0, shared: bool = False
    ) -> Result:
        """Time from planned publish to arrival, for keyed publishes at a fixed rate.

        First, `stuck` messages are queued for each of `hanging` endpoints that never answer. With
        `shared`, one app has those and the measured endpoint. Otherwise they have their own.
        """
        arrivals = Arrivals(max(1, round(per_second * self.sizes.seconds)))
        async with receiving(arrivals.record) as receiver:
            count, event_type = (1, EVENT_TYPE) if shared else (self.sizes.apps, None)
            apps = [await self.app(receiver.url, event_type=event_type) for _ in range(count)]
            requests = self.requests(apps, arrivals.expected, keyed=True)
            async with self._hanging(apps[0] if shared else None, hanging, stuck):
                with metering(self.server.up_pid) as usage:
                    async with publishing(requests, self.sizes.connections) as publisher:
                        plan = await publisher.pace(per_second)
                        await self._await_answers(publisher)
                    history_seconds = await self.settle(arrivals, requests.messages_by_app())
        latency = Latency.of(at - planned for at, planned in zip(arrivals.times, plan, strict=True))
        return Result(name, arrivals.expected, latency, history_seconds, usage)

    async def app(self, url: str, endpoints: int = 1, event_type: str | None = None) -> str:
        app = await self.server.create_app()
        for number in range(endpoints):
            await self.server.create_endpoint(app, f"{url}/{number}", event_type)
        return app

    def requests(self, apps: Sequence[str], messages: int, **how: Any) -> Requests:
        return Requests(self.server.client.http, apps, self._payloads, messages, **how)

    async def flood(self, requests: Requests) -> float:
        """Returns, once all are accepted, the time at which the first request left."""
        async with publishing(requests, self.sizes.connections) as publisher:
            started_at = publisher.flood()
            await self._await_answers(publisher)
        return started_at

    async def settle(self, arrivals: Arrivals, expected: Mapping[str, int]) -> float | None:
        """Raises unless each arrived once and is on record. Returns how long the record lagged."""
        await self._await_arrivals(arrivals, arrivals.expected)
        lag = None
        if self.server.has_history:
            await self.server.await_history("success", expected, self.sizes.patience_seconds)
            lag = time.perf_counter() - max(arrivals.times)
        else:
            # Nothing tells when this server has finished, so a repeat gets a moment to show.
            await asyncio.sleep(0.5)
        arrivals.check()
        return lag

    @asynccontextmanager
    async def _hanging(self, app: str | None, endpoints: int, messages: int) -> AsyncIterator[None]:
        if not endpoints:
            yield
            return
        arrivals = Arrivals(messages, endpoints)
        async with receiving(arrivals.record, delay_seconds=None) as receiver:
            app = app or await self.server.create_app()
            for number in range(endpoints):
                url = f"{receiver.url}/{number}"
                await self.server.create_endpoint(app, url, _STUCK_EVENT_TYPE)
            await self.flood(self.requests([app], messages, event_type=_STUCK_EVENT_TYPE))
            await self._await_arrivals(arrivals, 1)
            try:
                yield
            finally:
                receiver.release()
            # Left queued, these would be retried in the middle of the next run.
            await self._await_arrivals(arrivals, arrivals.expected)

    async def _await_answers(self, publisher: Publisher) -> None:
        async def accepted() -> int:
            publisher.check()
            return publisher.accepted

        patience = self.sizes.patience_seconds
        await reach(publisher.requests.count, accepted, "requests were answered", patience)

    async def _await_arrivals(self, arrivals: Arrivals, target: int) -> None:
        async def arrived() -> int:
            return arrivals.distinct

        await reach(target, arrived, "deliveries arrived", self.sizes.patience_seconds)
