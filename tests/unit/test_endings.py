"""What must stop when a session lapses or a process fails."""

import asyncio

import pytest

from hookledger_common.batching import Batcher
from hookledger_common.errors import Unavailable
from tests.unit.test_lanes import Road


def test_lanes_neither_start_nor_defer_while_the_session_has_lapsed():
    road = Road(cap=1)
    road.lanes.hold_until(road.now + 1)
    road.admit("a", 2)
    road.wait(1.5)
    road.end()
    road.admit("b")
    road.wait(10)
    assert (road.running, road.deferred) == ([], [])

    road.lanes.hold_until(road.now + 1)
    road.wait(0)
    assert (road.running_at("a"), road.running_at("b")) == (1, 1)


async def test_nobody_waits_on_a_batcher_that_has_ended():
    entered = asyncio.Event()

    async def hang(items):
        entered.set()
        await asyncio.Event().wait()

    batcher = Batcher(hang, needs="Kafka", timeout_s=None)
    running = asyncio.create_task(batcher.run())
    in_hand = batcher.submit(1)
    await entered.wait()
    queued = batcher.submit(2)
    running.cancel()
    await asyncio.wait([running])
    late = batcher.submit(3)

    assert not late.done(), "a caller that tries again must yield to the loop"
    for waiter in (in_hand, queued, late):
        with pytest.raises(Unavailable):
            await asyncio.wait_for(waiter, 5)
