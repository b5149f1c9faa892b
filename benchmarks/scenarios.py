"""To add a scenario, write a function, list it below, and give it a target in `peers`."""

import time
from collections.abc import AsyncIterator, Callable

from benchmarks.bench import Bench
from benchmarks.history import history
from benchmarks.processes import metering
from benchmarks.receiver import Arrivals, receiving
from benchmarks.results import Result
from benchmarks.waiting import VoidRun

Scenario = Callable[[Bench], AsyncIterator[Result]]


async def single(bench: Bench) -> AsyncIterator[Result]:
    """One POST a message, one endpoint an app."""
    yield await bench.throughput("single", bench.sizes.messages)


async def keyed(bench: Bench) -> AsyncIterator[Result]:
    """As single, with the idempotency key that an SDK makes up."""
    yield await bench.throughput("keyed", bench.sizes.messages, keyed=True)


async def slow(bench: Bench) -> AsyncIterator[Result]:
    """As single, but the receiver takes 200 ms to answer."""
    yield await bench.throughput("slow", bench.sizes.messages, delay_seconds=0.2)


async def fan_out(bench: Bench) -> AsyncIterator[Result]:
    """Ten endpoints an app, and a fifth of the messages."""
    yield await bench.throughput("fan-out", max(1, bench.sizes.messages // 5), endpoints=10)


async def batch(bench: Bench) -> AsyncIterator[Result]:
    """100 messages a POST."""
    await bench.server.require_batches()
    yield await bench.throughput("batch", bench.sizes.messages, batch=100)


async def steady(bench: Bench) -> AsyncIterator[Result]:
    """Latency at 300 keyed publishes a second."""
    yield await bench.latency("steady", 300)


async def neighbour(bench: Bench) -> AsyncIterator[Result]:
    """Latency at 100 a second, behind another app's endpoint that never answers."""
    yield await bench.latency("neighbour", 100, hanging=1, stuck=bench.sizes.stuck)


async def crowd(bench: Bench) -> AsyncIterator[Result]:
    """As neighbour, behind hundreds of such endpoints in the same app."""
    sizes = bench.sizes
    yield await bench.latency(
        "crowd", 100, hanging=sizes.crowd, stuck=sizes.crowd_stuck, shared=True
    )


async def backlog(bench: Bench) -> AsyncIterator[Result]:
    """Fills a paused endpoint, measures its neighbours meanwhile, then times the drain."""
    server, size = bench.server, bench.sizes.backlog
    await server.require_batches()
    arrivals = Arrivals(size)
    async with receiving(arrivals.record) as receiver:
        app = await server.create_app()
        endpoint = await server.create_endpoint(app, f"{receiver.url}/0", paused=True)
        with metering(server.up_pid) as usage:
            started_at = await bench.flood(bench.requests([app], size, batch=100))
            await server.await_history("pending", {app: size}, bench.sizes.patience_seconds)
        yield Result("backlog fill", size, size / (time.perf_counter() - started_at), None, usage)

        yield await bench.latency("backlog neighbour", 100)
        if arrivals.distinct:
            raise VoidRun(f"{arrivals.distinct:,} deliveries reached a paused endpoint")

        with metering(server.up_pid) as usage:
            started_at = time.perf_counter()
            await server.client.update_endpoint(app, endpoint, paused=False)
            lag = await bench.settle(arrivals, {app: size})
        yield Result("backlog drain", size, size / (max(arrivals.times) - started_at), lag, usage)


async def replay(bench: Bench) -> AsyncIterator[Result]:
    """Fails twice `--messages` deliveries to one endpoint, corrects its URL, and replays them."""
    server, size = bench.server, 2 * bench.sizes.messages
    await server.require_batches()
    arrivals = Arrivals(size)
    async with receiving(arrivals.record) as receiver:
        app = await server.create_app()
        # Outside the allowed network, so each fails at once and nothing is dialled.
        endpoint = await server.create_endpoint(app, "http://[::1]:9/")
        await bench.flood(bench.requests([app], size, batch=100))
        await server.await_history("failed", {app: size}, bench.sizes.patience_seconds)
        await server.client.update_endpoint(app, endpoint, url=f"{receiver.url}/0")
        with metering(server.up_pid) as usage:
            started_at = time.perf_counter()
            body = {"endpoint": endpoint, "since": "2020-01-01", "useCurrentUrl": True}
            (await server.client.http.post("/replay", json=body)).raise_for_status()
            lag = await bench.settle(arrivals, {app: size})
        yield Result("replay", size, size / (max(arrivals.times) - started_at), lag, usage)


DEFAULT: dict[str, Scenario] = {
    "single": single,
    "keyed": keyed,
    "slow": slow,
    "fan-out": fan_out,
    "batch": batch,
    "steady": steady,
    "neighbour": neighbour,
}
ALL: dict[str, Scenario] = {
    **DEFAULT,
    "crowd": crowd,
    "backlog": backlog,
    "replay": replay,
    "history": history,
}
