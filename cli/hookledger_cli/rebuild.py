"""`hookledger rebuild`: empties MongoDB and fills it again from Kafka. It sends nothing."""

import asyncio
import time
from functools import partial

from hookledger_cli.refill import connected, fold_history, fold_waiting, with_progress
from hookledger_common.runtime import Loop, Runtime
from hookledger_common.settings import Settings, StartupError
from hookledger_ingest import requests
from hookledger_ingest.claims import Claims
from hookledger_query import projection
from hookledger_scheduler import fold


async def rebuild(settings: Settings) -> bool:
    async with connected(settings) as runtime:
        await _require_stopped(runtime)
        began = time.monotonic()
        await runtime.mongo.drop()
        steps: dict[str, Loop] = {
            "History": partial(fold_history, runtime),
            "Waiting deliveries": partial(fold_waiting, runtime),
            "Idempotency keys": Claims(runtime).fill,
        }
        await with_progress(runtime, steps)
        count = await runtime.read_model.deliveries.estimated_document_count()
        print(f"Rebuilt {count:,} deliveries in {time.monotonic() - began:.1f} s.")
    return True


async def _require_stopped(runtime: Runtime) -> None:
    # A replica that was killed stays in its group until its session times out.
    deadline = time.monotonic() + runtime.settings.session_timeout_seconds + 2
    groups = {"ingest": requests.SERVICE, "query": projection.SERVICE, fold.SERVICE: fold.SERVICE}
    for name, group in groups.items():
        while await runtime.log.has_members(group):
            if time.monotonic() > deadline:
                raise StartupError(f"{name} is running. Stop the services, then rebuild.")
            await asyncio.sleep(0.2)
