"""The one way in which the driver waits, and the two ways in which a run can end early."""

import asyncio
import time
from collections.abc import Awaitable, Callable

# Waiting also ends if the count keeps moving, but slower than this.
_SLOWEST_PER_SECOND = 50


class VoidRun(Exception):
    """The run does not count. The message says why."""


class Unsupported(Exception):
    """The server lacks what the scenario needs."""


async def reach(
    target: int, count: Callable[[], Awaitable[int]], what: str, patience_seconds: float
) -> None:
    """Polls until `count` reaches `target`. A count that stands still for too long is void."""
    moved_at = time.perf_counter()
    deadline = moved_at + patience_seconds + target / _SLOWEST_PER_SECOND
    best = 0
    while True:
        asked_at = time.perf_counter()
        reached = await count()
        now = time.perf_counter()
        if reached >= target:
            return
        if reached > best:
            best, moved_at = reached, now
        if now > min(deadline, moved_at + patience_seconds):
            raise VoidRun(f"only {reached:,} of {target:,} {what}")
        # A costly question is asked less often, because the server pays for it.
        await asyncio.sleep(min(1, max(0.05, 4 * (now - asked_at))))
