"""How fast this machine is, by a measure that involves no webhook sender."""

import asyncio
import time

import aiohttp

from benchmarks.payloads import Payloads
from benchmarks.receiver import receiving

_TASKS = 64
_ROUNDS = 3


async def yardstick(round_seconds: float = 1) -> float:
    """Posts a second from aiohttp to a receiver in this process, in the best of a few rounds."""
    body = Payloads(1024).numbered(0)
    async with (
        receiving(lambda path, body: None) as receiver,
        aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(total=30)) as session,
    ):

        async def post_until(end: float) -> int:
            posts = 0
            while time.perf_counter() < end:
                async with session.post(receiver.url, data=body) as response:
                    await response.read()
                posts += 1
            return posts

        rates = []
        for _ in range(_ROUNDS):
            start = time.perf_counter()
            posts = await asyncio.gather(
                *(post_until(start + round_seconds) for _ in range(_TASKS))
            )
            rates.append(sum(posts) / (time.perf_counter() - start))
    return max(rates)
