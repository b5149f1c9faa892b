"""Runs scenarios one after another, and keeps what counted apart from what did not."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass, field

import httpx

from benchmarks.bench import Bench
from benchmarks.report import figure
from benchmarks.results import Result
from benchmarks.scenarios import ALL
from benchmarks.waiting import Unsupported, VoidRun
from hookledger import HookledgerError

FAULTS = (VoidRun, HookledgerError, httpx.TransportError, OSError)


@dataclass
class Session:
    results: list[Result] = field(default_factory=list)
    void: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def progress(line: str) -> None:
    print(line, file=sys.stderr, flush=True)


def describe(fault: Exception) -> str:
    return str(fault) or type(fault).__name__


async def run_session(bench: Bench, names: Sequence[str], repeats: int = 1) -> Session:
    """Repeats go round all the scenarios, so that a noisy minute does not fall on only one."""
    session = Session()
    await bench.server.probe()
    if not bench.server.has_history:
        session.notes.append("History was not checked: the server has no /delivery/summary.")
    if bench.sizes.warm_up:
        progress(f"warm-up: {figure(await bench.throughput('', bench.sizes.warm_up, keyed=True))}")
    for name in list(names) * repeats:
        try:
            async for result in ALL[name](bench):
                progress(f"{result.name}: {figure(result)}")
                session.results.append(result)
        except Unsupported as lack:
            session.notes.append(f"Skipped {name}: {lack}.")
        except FAULTS as fault:
            session.void.append(f"A run of {name} does not count: {describe(fault)}")
            progress(session.void[-1])
    return session
