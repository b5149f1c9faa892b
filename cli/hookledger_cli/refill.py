"""Folds the log into MongoDB from a command, with the services' own code."""

import asyncio
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager

from rich.console import Console
from rich.progress import Progress

from hookledger_common.api.server import calm_the_collector
from hookledger_common.mongo import Document
from hookledger_common.runtime import Loop, Runtime
from hookledger_common.settings import Settings, StartupError
from hookledger_query.projection import projecting
from hookledger_query.stream import Place
from hookledger_scheduler.fold import folding

_CONNECT_S = 30


@asynccontextmanager
async def connected(settings: Settings, *, collection_prefix: str = "") -> AsyncIterator[Runtime]:
    """Unlike a service, a command gives up on a server that is away."""
    runtime = Runtime("command", settings, collection_prefix=collection_prefix)
    try:
        async with asyncio.timeout(_CONNECT_S) as limit, runtime.running():
            limit.reschedule(None)
            calm_the_collector()
            yield runtime
    except TimeoutError:
        raise StartupError("Kafka is not answering. Check HOOKLEDGER_KAFKA_BOOTSTRAP.") from None


async def fold_history(runtime: Runtime, until: dict[int, Document] | None = None) -> None:
    """To the end of the log, or to these bookmarks."""
    for partition in range(runtime.topics.partitions):
        mark = None if until is None else until.get(partition, {})
        async with projecting(runtime, partition) as projection:
            await projection.reach(
                None
                if mark is None
                else Place(mark.get("deliveries", 0), mark.get("attempts", 0), 0)
            )


async def fold_waiting(runtime: Runtime, until: dict[int, Document] | None = None) -> None:
    for partition in range(runtime.topics.partitions):
        async with folding(runtime, partition) as fold:
            if until is None:
                await fold.reach(await runtime.log.end(fold.cursor.partition))
            else:
                await fold.reach(until.get(partition, {}).get("attempts", 0))


async def with_progress(runtime: Runtime, steps: Mapping[str, Loop]) -> None:
    """Runs the steps in turn, each under a bar that follows the cursors that it opens."""
    topics = runtime.topics
    with Progress(console=Console(stderr=True)) as progress:
        for title, step in steps.items():
            bar = progress.add_task(title, total=topics.partitions)
            async with asyncio.TaskGroup() as tasks:
                running = tasks.create_task(step())
                while not (await asyncio.wait([running], timeout=0.2))[0]:
                    for cursor in [c for c in runtime.log.watched if c.partition != topics.config]:
                        share = cursor.offset / max(await runtime.log.end(cursor.partition), 1)
                        progress.update(bar, completed=cursor.partition.partition + share)
                        break
            progress.update(bar, completed=topics.partitions)
