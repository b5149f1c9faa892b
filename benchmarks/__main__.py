"""The command line."""

import asyncio
import gc
import resource
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from typing import Annotated, Any

import typer
import uvloop

from benchmarks.bench import Bench, Sizes
from benchmarks.local import local_server
from benchmarks.payloads import MIN_BYTES
from benchmarks.report import report
from benchmarks.scenarios import ALL, DEFAULT
from benchmarks.server import Server
from benchmarks.session import FAULTS, describe, progress, run_session
from hookledger import Hookledger

_SCENARIOS = f"Any of: {', '.join(ALL)}. By default: {', '.join(DEFAULT)}."
_URL = "A server with the Svix API, on this machine and allowed to send to loopback."


def _number(help: str, least: float = 1) -> Any:
    return typer.Option(help=help, min=least)


def main(
    scenarios: Annotated[list[str] | None, typer.Argument(help=_SCENARIOS)] = None,
    url: Annotated[str | None, typer.Option(help=_URL)] = None,
    token: Annotated[str | None, typer.Option(help="That server's token.")] = None,
    repeats: Annotated[int, _number("Runs of each scenario.")] = 1,
    messages: Annotated[int, _number("Messages in a throughput run.")] = Sizes.messages,
    seconds: Annotated[float, _number("Length of a latency run.", 0.1)] = Sizes.seconds,
    warm_up: Annotated[int, _number("Messages before the first run.", 0)] = Sizes.warm_up,
    payload_bytes: Annotated[int, _number("Size of a payload.", MIN_BYTES)] = Sizes.payload_bytes,
    apps: Annotated[int, _number("Apps that share the messages.")] = Sizes.apps,
    connections: Annotated[int, _number("Publishing connections.")] = Sizes.connections,
    stuck: Annotated[int, _number("neighbour: deliveries that hang.")] = Sizes.stuck,
    crowd: Annotated[int, _number("crowd: endpoints that hang.")] = Sizes.crowd,
    crowd_stuck: Annotated[int, _number("crowd: deliveries for each.")] = Sizes.crowd_stuck,
    backlog: Annotated[int, _number("backlog: deliveries held.")] = Sizes.backlog,
) -> None:
    """Measure a fresh `hookledger up`, or the server at --url, and compare it with its peers.

    Exits with 1 if a run does not count: something was refused, missing or
    repeated, or the history did not catch up. A missed floor is only reported.
    """
    if unknown := sorted(set(scenarios or ()) - set(ALL)):
        raise typer.BadParameter(f"No scenario is called {unknown[0]}. {_SCENARIOS}")
    if bool(url) != bool(token):
        raise typer.BadParameter("Give --url and --token together.")
    sizes = Sizes(
        messages=messages,
        warm_up=warm_up,
        seconds=seconds,
        payload_bytes=payload_bytes,
        apps=apps,
        connections=connections,
        stuck=stuck,
        crowd=crowd,
        crowd_stuck=crowd_stuck,
        backlog=backlog,
    )
    _prepare_process()
    try:
        with asyncio.Runner(loop_factory=uvloop.new_event_loop) as runner:
            counted = runner.run(_measure(url, token, scenarios or list(DEFAULT), sizes, repeats))
    except FAULTS as fault:
        progress(f"The benchmark cannot go on: {describe(fault)}")
        counted = False
    raise typer.Exit(0 if counted else 1)


def _prepare_process() -> None:
    # Slow and hanging receivers hold thousands of connections. macOS refuses "unlimited".
    with suppress(ValueError, OSError):
        _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (most if most > 0 else 65_536, most))
    # A full collection in the driver would be booked as the server's latency.
    gc.freeze()


async def _measure(
    url: str | None, token: str | None, names: Sequence[str], sizes: Sizes, repeats: int
) -> bool:
    async with _given_server(url, token) if url and token else local_server() as server:
        session = await run_session(Bench(server, sizes), names, repeats)
        if sizes != Sizes():
            session.notes.append("Sizes were changed. The peers' figures are for the defaults.")
        tables = [report(session.results)] if session.results else []
        print("", *tables, *dict.fromkeys(session.notes), *session.void, sep="\n\n", flush=True)
    return not session.void


@asynccontextmanager
async def _given_server(url: str, token: str) -> AsyncIterator[Server]:
    async with Hookledger(url, token) as client:
        server = Server(client)
        try:
            yield server
        finally:
            await server.delete_apps()


if __name__ == "__main__":
    typer.run(main)
