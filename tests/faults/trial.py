"""Runs the workload while faults strike, lets it settle, and gathers the evidence."""

import asyncio
import os
import random
import time
from collections import Counter
from contextlib import suppress
from datetime import datetime

from hookledger_common.events import AttemptFinished, DeliveryDeferred, MessageAccepted
from tests.faults.evidence import Evidence, read_answers, read_events
from tests.faults.promises import repeats
from tests.faults.strikes import STRIKES, Strike, drop_mongodb
from tests.faults.workload import Workload
from tests.support.waiting import eventually


def seed():
    return int(os.environ.get("FAULT_SEED") or 1)


async def trial(cluster, plan, *, within_s=90, refill=True):
    """What has not settled `within_s` is left for the checkers to find."""
    print(f"\nSeed {seed()}. The logs are in {cluster.directory}.")
    rng = random.Random(seed())
    async with Workload(cluster, seed()) as workload:
        async with workload.publishing():
            strikes = [await _strike(cluster, workload, name, rng) for name in plan]
        probe = await workload.probe(min(within_s, 30))
        hl, requests = await workload.client(cluster["ingest"]), workload.receiver.requests
        await _settle(hl, within_s)
        answers, sent = await read_answers(hl), list(requests)
        events = await read_events(cluster)
        run = Evidence(
            workload.publishes, workload.endpoints, strikes, sent, probe, events, answers
        )
        if refill:
            run.verify = await cluster.command("verify")
            await drop_mongodb(cluster, Strike("drop MongoDB"))
            await cluster.healthy()
            await _settle(hl, within_s)
            run.refilled, run.late_requests = await read_answers(hl), requests[len(sent) :]
        return run


async def _strike(cluster, workload, name, rng):
    await asyncio.sleep(rng.uniform(0.2, 0.6))
    workload.hurried = True
    await asyncio.sleep(rng.uniform(0.05, 0.15))
    await eventually(lambda: workload.in_flight >= 2, 60)
    workload.hurried = False
    strike = Strike(name, in_flight=workload.in_flight)
    await STRIKES[name](cluster, strike)
    await cluster.healthy()
    strike.ended = time.time()
    print(
        f"{name}: {strike.in_flight} in flight, healthy after {strike.ended - strike.began:.1f} s"
    )
    return strike


async def _settle(hl, within_s):
    """Until nothing is pending and the log has stopped growing."""
    seen = []

    async def settled():
        await asyncio.sleep(0.3)
        seen.append(await current_summary(hl))
        return seen[-1] and not seen[-1]["pending"] and seen[-3:] == [seen[-1]] * 3

    with suppress(AssertionError):
        await eventually(settled, within_s)


async def current_summary(hl):
    """None while the history is behind the log."""
    asked_at = time.time() - 0.001
    response = await hl.http.get("/delivery/summary")
    if not response.is_success:
        return None
    as_of = datetime.fromisoformat(response.headers["hookledger-as-of"])
    return response.json() if as_of.timestamp() >= asked_at else None


def figures(run):
    statuses = Counter(row["status"] for row in run.answers.deliveries.values())
    appends = [message.id for _, message in run.of(MessageAccepted)]
    return {
        "faults": len(run.strikes),
        "fewest requests in flight at a fault": min(strike.in_flight for strike in run.strikes),
        "longest from a fault to health, s": round(max(s.ended - s.began for s in run.strikes)),
        "publishes confirmed": sum(publish.confirmed for publish in run.publishes),
        "publishes that met an error": sum(bool(publish.errors) for publish in run.publishes),
        "messages appended again": len(appends) - len(set(appends)),
        **{f"deliveries: {name}": statuses[name] for name in ("success", "failed", "pending")},
        "requests received": len(run.requests),
        "attempts": len(run.answers.attempts),
        "attempts interrupted": sum(bool(e.interrupts) for _, e in run.of(AttemptFinished)),
        "deferrals": len(run.of(DeliveryDeferred)),
        "requests repeated": repeats(run).total(),
    }
