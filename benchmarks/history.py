"""Reads, export and rebuild over a large history, and over a tenth of it."""

import os
import sys
import time
from collections.abc import AsyncIterator
from pathlib import Path

from benchmarks.bench import Bench
from benchmarks.history_load import Load
from benchmarks.history_reads import time_reads
from benchmarks.processes import metering
from benchmarks.receiver import receiving
from benchmarks.report import _table
from benchmarks.results import Result
from benchmarks.waiting import VoidRun, reach
from hookledger_cli.refill import connected, fold_history
from hookledger_cli.stack import running_servers
from hookledger_common.settings import MIB, Settings

_TARGET_MS = 50
_MOST_GROWTH = 2


async def history(bench: Bench) -> AsyncIterator[Result]:
    """Loads `--backlog` deliveries. It prints a table of reads, and reports export and rebuild."""
    server, size = bench.server, bench.sizes.backlog
    if server.up_pid is None or sys.platform != "linux":
        print("history needs Linux, and a server that the benchmark started.", file=sys.stderr)
        return
    # Counts over all apps must be of this load alone.
    for app in [app async for app in server.client.apps()]:
        await server.client.delete_app(app.id)
    load, timings, peaks = Load(bench), {}, {}
    async with (
        running_servers(_data_dir(server.up_pid)) as settings,
        receiving(lambda path, body: None) as receiver,
    ):
        await load.prepare(receiver.url)
        for target in (size // 10, size):
            await load.grow_to(target)
            await _await_rollups(settings, bench.sizes.patience_seconds)
            timings[load.deliveries] = await time_reads(load)
            export = await _export(load)
            peaks[load.deliveries] = export.usage["ingest"].peak_bytes // MIB
        memory = ", ".join(f"{peak} MiB for {count:,}" for count, peak in peaks.items())
        print("", _reads_table(timings), f"Peak memory while exporting: {memory}.", sep="\n\n")
        yield export
        yield await _rebuild(settings, load.deliveries)


def _data_dir(up_pid: int) -> Path:
    words = os.fsdecode(Path(f"/proc/{up_pid}/cmdline").read_bytes()).split("\0")
    return Path(next(w.removeprefix("--data-dir=") for w in words if w.startswith("--data-dir=")))


async def _await_rollups(settings: Settings, patience_seconds: float) -> None:
    async with connected(settings) as runtime:
        notes = runtime.read_model.recounts
        waiting = await notes.count_documents({})

        async def counted() -> int:
            return int(waiting - await notes.count_documents({}))

        await reach(waiting, counted, "changes were rolled up", patience_seconds)


async def _export(load: Load) -> Result:
    server, lines = load.bench.server, 0
    with metering(server.up_pid) as usage:
        began = time.perf_counter()
        async with server.client.http.stream("GET", "/delivery?format=csv") as response:
            async for chunk in response.aiter_bytes():
                lines += chunk.count(b"\n")
    if lines - 1 != load.deliveries:
        raise VoidRun(f"the export has {lines - 1:,} rows, not {load.deliveries:,}")
    rate = load.deliveries / (time.perf_counter() - began)
    return Result("history export", load.deliveries, rate, None, usage)


async def _rebuild(settings: Settings, deliveries: int) -> Result:
    """The history's part of `hookledger rebuild`, rollups included, into scratch collections."""
    async with connected(settings, collection_prefix="benchmark_") as scratch:
        began = time.perf_counter()
        await fold_history(scratch)
        seconds = time.perf_counter() - began
        rebuilt = await scratch.read_model.deliveries.count_documents({})
        await scratch.mongo.drop()
    if rebuilt != deliveries:
        raise VoidRun(f"the rebuild made {rebuilt:,} deliveries, not {deliveries:,}")
    return Result("history rebuild", deliveries, deliveries / seconds)


def _reads_table(timings: dict[int, dict[str, tuple[float, float]]]) -> str:
    few, many = min(timings), max(timings)
    rows = [["read", f"ms over {few:,}", f"ms over {many:,}", "first time", "growth", "target"]]
    for name, (first, large) in timings[many].items():
        small = timings[few][name][1]
        met = large <= _TARGET_MS and large <= _MOST_GROWTH * small
        figures = (f"{each:.1f}" for each in (small, large, first, large / small))
        rows.append([name, *figures, "met" if met else "MISSED"])
    return _table(rows)
