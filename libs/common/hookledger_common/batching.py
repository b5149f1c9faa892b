"""Group commit: one call serves whatever gathered while the last one ran."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from typing import Generic, TypeVar

from hookledger_common.errors import Unavailable

Item = TypeVar("Item")
Result = TypeVar("Result")

PATIENCE_S = 3.0
"""How long a caller of the API waits for one step before getting a 503."""
_LARGE = 16
_REGROUP_MS = 8


class Batcher(Generic[Item, Result]):
    """Every submitter gets the result of a call that began after it submitted.

    There is no fixed wait, so a lone item goes at once. With a `timeout_s`, no submitter waits
    longer than that before `Unavailable`. Submitters bound the queue by awaiting their futures.
    """

    def __init__(
        self,
        handle: Callable[[list[Item]], Awaitable[Result]],
        *,
        needs: str,
        timeout_s: float | None = PATIENCE_S,
        regroups: bool = False,
    ) -> None:
        self._regroups = regroups
        self._handle = handle
        self._needs = needs
        self._timeout_s = timeout_s
        self._loop = asyncio.get_running_loop()
        self._items: list[Item] = []
        self._waiters: list[asyncio.Future[Result]] = []
        self._callbacks: list[Callable[[], object]] = []
        self._deadline: float | None = None
        self._wake = asyncio.Event()
        self._linger: asyncio.TimerHandle | None = None
        self._ended = False

    def submit(self, item: Item) -> asyncio.Future[Result]:
        if not self._waiters:
            self._deadline = self._timeout_s and self._loop.time() + self._timeout_s
            self._wake.set()
        waiter = self._loop.create_future()
        self._items.append(item)
        self._waiters.append(waiter)
        if self._ended:
            # Not at once, or a caller that tries again would never let its cancellation in.
            self._loop.call_soon(self._refuse, [waiter])
        return waiter

    def post(self, item: Item, then: Callable[[], object] | None, *, linger_s: float = 0) -> None:
        """Cheaper than `submit`. `then` is called only on success, and an error in it ends `run`.

        With `linger_s`, the item waits that long for one that is in more of a hurry.
        """
        self._items.append(item)
        if then:
            self._callbacks.append(then)
        if not linger_s:
            self._wake.set()
        elif self._linger is None:
            self._linger = self._loop.call_later(linger_s, self._wake.set)

    async def run(self) -> None:
        """Once this ends, submitters get `Unavailable`: a failing process must not wait on it."""
        last = 0
        try:
            while True:
                await self._wake.wait()
                if self._regroups and last >= _LARGE:
                    await self._regroup()
                self._wake.clear()
                last = len(self._items)
                await self._call()
        finally:
            self._ended = True
            self._refuse(self._waiters)

    async def _regroup(self) -> None:
        """Callers who were just answered are on their way back. One round trip can serve all."""
        for _ in range(_REGROUP_MS):
            gathered = len(self._items)
            await asyncio.sleep(0.001)
            if len(self._items) == gathered:
                return

    async def _call(self) -> None:
        if self._linger is not None:
            self._linger.cancel()
            self._linger = None
        items, waiters, callbacks = self._items, self._waiters, self._callbacks
        self._items, self._waiters, self._callbacks = [], [], []
        try:
            async with asyncio.timeout_at(self._deadline):
                result = await self._handle(items)
            for then in callbacks:
                then()
        except (TimeoutError, Unavailable):
            self._refuse(waiters)
        except BaseException:
            self._refuse(waiters)
            raise
        else:
            for waiter in waiters:
                if not waiter.done():
                    waiter.set_result(result)

    def _refuse(self, waiters: list[asyncio.Future[Result]]) -> None:
        for waiter in waiters:
            if not waiter.done():
                waiter.set_exception(away(self._needs))


@asynccontextmanager
async def promptly(name: str) -> AsyncIterator[None]:
    """Raises `Unavailable` if the server of that name keeps the block waiting past our patience."""
    try:
        async with asyncio.timeout(PATIENCE_S):
            yield
    except TimeoutError:
        raise away(name) from None


def away(name: str) -> Unavailable:
    return Unavailable(f"{name} is not answering. Try again shortly.")
