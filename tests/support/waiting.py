"""Waits on a condition, with a deadline."""

import asyncio
import inspect
import time


async def eventually(condition, within_s=15):
    """The first true result of `condition()`, which may be async."""
    deadline = time.monotonic() + within_s
    while True:
        result = condition()
        if inspect.isawaitable(result):
            result = await result
        if result:
            return result
        assert time.monotonic() < deadline, f"not true within {within_s} s: {condition}"
        await asyncio.sleep(0.03)


async def collect(items):
    return [item async for item in items]


async def finished_count(hl, app, count, within_s=15):
    async def ended():
        summary = await hl.summary(app=app)
        return summary.success + summary.failed >= count

    await eventually(ended, within_s)


async def finished(hl, app, count=1, within_s=15):
    """The app's deliveries, oldest first, with their attempts, once `count` have ended."""
    await finished_count(hl, app, count, within_s)
    rows = await collect(hl.deliveries(app=app, order="ascending"))
    return [await hl.get_delivery(row.id) for row in rows]


async def replayed(hl, body, within_s=15):
    """Starts a replay, and returns it once it has finished."""
    started = (await hl.http.post("/replay", json=body)).raise_for_status().json()

    async def ended():
        shown = (await hl.http.get(f"/replay/{started['id']}")).json()
        return shown["status"] == "finished" and shown

    return await eventually(ended, within_s)
