"""An endpoint that hangs, struggles or fails all at once."""

import asyncio
from datetime import timedelta

from tests.support.receiver import Receiver, hang
from tests.support.waiting import collect, eventually


def pings(count):
    return [{"event_type": "ping", "payload": {"n": n}} for n in range(count)]


async def test_hanging_endpoint_does_not_block_its_neighbour(hl, app, receiver):
    async with Receiver(hang) as hanging:
        stuck = await hl.create_endpoint(app, hanging.url(), timeout_seconds=120, max_concurrency=8)
        await hl.create_endpoint(app, receiver.url())
        await hl.publish_batch(app, pings(200))
        await receiver.wait_for(200, within_s=30)
        assert len(await hanging.wait_for(8)) == 8
        await hl.delete_endpoint(app, stuck.id)


async def test_struggling_endpoint_is_narrowed_and_widened_again(hl, app):
    status, running, widths = 503, 0, []

    async def respond(request):
        nonlocal running
        running += 1
        widths.append(running)
        await asyncio.sleep(0.03)
        running -= 1
        return status

    async with Receiver(respond) as receiver:
        await hl.create_endpoint(app, receiver.url(), policy="none", max_concurrency=8)
        await hl.publish_batch(app, pings(24))
        await receiver.wait_for(24, within_s=30)
        assert widths[-8:] == [1] * 8

        status = 200
        await hl.publish_batch(app, pings(80))
        await receiver.wait_for(104, within_s=30)
        assert 4 < max(widths[24:]) <= 8


async def test_retry_storm_is_spread(hl, app):
    async def all_waiting():
        rows = await collect(hl.deliveries(app=app, limit=250))
        return all(row.attempt_count for row in rows) and rows

    await hl.put_policy("storm", [1000])
    async with Receiver(lambda request: 500) as receiver:
        await hl.create_endpoint(app, receiver.url(), policy="storm")
        await hl.publish_batch(app, pings(200))
        rows = await eventually(all_waiting, 30)

    waits = [(row.next_attempt_at - row.created_at) / timedelta(seconds=1) for row in rows]
    assert len(waits) == 200
    assert 800 <= min(waits) < max(waits) <= 1230
    assert {int(wait // 50) for wait in waits} >= set(range(16, 24))
