"""Runs scenarios one after another, and keeps what counted apart from what did not."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import httpx

from benchmarks.bench import Bench
from benchmarks.report import figure
from benchmarks.results import Result
from benchmarks.scenarios import ALL
from benchmarks.waiting import Unsupported, VoidRun
from benchmarks.yardstick import yardstick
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


async def run_session(
    bench: Bench, names: Sequence[str], repeats: int = 1, *, yardstick_seconds: float = 2
) -> Session:
    """Repeats go round all the scenarios, so that a noisy minute does not fall on only one.

    A shared machine's speed changes within minutes, so each run has yardsticks of its own.
    """
    session = Session()
    await bench.server.probe()
    if not bench.server.has_history:
        session.notes.append("History was not checked: the server has no /delivery/summary.")
    if bench.sizes.warm_up:
        progress(f"warm-up: {figure(await bench.throughput('', bench.sizes.warm_up, keyed=True))}")
    before = await yardstick(yardstick_seconds)
    for name in list(names) * repeats:
        try:
            async for result in ALL[name](bench):
                after = await yardstick(yardstick_seconds)
                progress(
                    f"{result.name}: {figure(result)}, yardsticks {before:,.0f} and {after:,.0f}"
                )
                session.results.append(replace(result, yardstick=(before + after) / 2))
                before = after
        except Unsupported as lack:
            session.notes.append(f"Skipped {name}: {lack}.")
        except FAULTS as fault:
            session.void.append(f"A run of {name} does not count: {describe(fault)}")
            progress(session.void[-1])
    return session
