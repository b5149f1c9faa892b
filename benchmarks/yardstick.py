"""How fast this machine is, by a measure that involves no webhook sender."""

import asyncio
import time

import aiohttp

from benchmarks.payloads import Payloads
from benchmarks.receiver import receiving

_TASKS = 64


async def yardstick(seconds: float = 2) -> float:
    """Posts a second from aiohttp to a receiver in this process."""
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

        await asyncio.gather(
            *(post_until(time.perf_counter() + seconds / 10) for _ in range(_TASKS))
        )
        start = time.perf_counter()
        posts = await asyncio.gather(*(post_until(start + seconds) for _ in range(_TASKS)))
        return sum(posts) / (time.perf_counter() - start)
