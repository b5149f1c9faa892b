"""Ways of awaiting that keep a cancellation from doing harm."""

import asyncio
from collections.abc import Awaitable, Coroutine
from typing import Any


async def loudly(work: Awaitable[None]) -> None:
    """A task group ignores a task that ends on a stray `CancelledError`. This makes it an error."""
    try:
        await work
    except asyncio.CancelledError as error:
        if (task := asyncio.current_task()) and not task.cancelling():
            raise RuntimeError("A library cancelled work that must go on.") from error
        raise


async def finishing(step: Awaitable[object]) -> None:
    """Runs `step` to its end even if the caller is cancelled meanwhile. `step` must be bounded.

    The cancellation is raised afterwards, so a library that `step` calls cannot swallow it.
    """
    task = asyncio.ensure_future(step)
    try:
        await asyncio.shield(task)
    except asyncio.CancelledError:
        await task
        raise


async def closing(step: Coroutine[Any, Any, None], within_s: float) -> None:
    """Gives a client that long to close. How that went no longer matters.

    aiokafka's `stop()` can wait for ever, or raise the cancellation of one of its own tasks.
    """
    task = asyncio.create_task(step)
    task.add_done_callback(lambda _: task.cancelled() or task.exception())
    try:
        await asyncio.wait([task], timeout=within_s)
    finally:
        task.cancel()
