"""What a long-running command says to the operator, and how it hears a request to stop."""

import asyncio
import signal
import sys
from collections.abc import Coroutine, Iterator
from contextlib import contextmanager, suppress
from typing import Any, TypeVar

from hookledger_common.settings import StartupError

T = TypeVar("T")


def say(text: str) -> None:
    # A closed terminal or pipe must not cut an orderly stop short.
    with suppress(OSError):
        print(text, file=sys.stderr, flush=True)


@contextmanager
def plain_startup_errors() -> Iterator[None]:
    """Takes a `StartupError` out of the groups that tasks wrapped it in."""
    try:
        yield
    except ExceptionGroup as group:
        found: BaseException | None = group.subgroup(StartupError)
        while isinstance(found, ExceptionGroup):
            found = found.exceptions[0]
        raise found or group from None


def run_until_signalled(work: Coroutine[Any, Any, T]) -> T | None:
    """Run `work` in a new event loop. None if a signal ended it.

    SIGINT, SIGTERM or SIGHUP cancels it once. Only Ctrl-C cancels it again, which the supervisor
    takes as an order to kill: shells and process managers repeat the other two by themselves.
    """

    async def guarded() -> T | None:
        task = asyncio.create_task(work)
        signalled = False

        def cancel(number: signal.Signals) -> None:
            nonlocal signalled
            if number == signal.SIGINT or not signalled:
                task.cancel()
            signalled = True

        numbers = [signal.SIGINT, signal.SIGTERM]
        if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # As `nohup` leaves it.
            numbers.append(signal.SIGHUP)
        for number in numbers:
            asyncio.get_running_loop().add_signal_handler(number, cancel, number)
        with suppress(asyncio.CancelledError):
            return await task
        return None

    return asyncio.run(guarded())
