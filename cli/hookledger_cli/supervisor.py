"""Keeps a group of programs running, and stops them together."""

import asyncio
import os
import signal
import time
from collections.abc import Sequence
from typing import Self

from hookledger_cli.child import POLL_SECONDS, Child, Program
from hookledger_cli.terminal import say

_STEADY_SECONDS = 10
_FAILED_STARTS_ALLOWED = 5
_QUIET_STOP_SECONDS = 2


def restart_delay_seconds(failures: int) -> float:
    """`failures` counts the short runs in a row, from 1."""
    return min(0.25 * (1 << min(failures - 1, 5)), 5)


class Supervisor:
    """Starts the programs on entry, and restarts any that ends.

    On exit it sends SIGTERM, and SIGKILL after `stop_seconds`, or as soon as its task has been
    cancelled twice.
    """

    def __init__(self, programs: Sequence[Program], *, stop_seconds: float, stopping: str) -> None:
        """`stopping` tells the operator what a slow stop is waiting for."""
        self.starting = True
        """While true, a program that refuses to start or keeps ending is not tried again."""
        self.failure: str | None = None
        """Why one was given up on."""
        self._programs = programs
        self._stop_seconds = stop_seconds
        self._stopping = stopping
        self._children: dict[str, Child] = {}
        self._keepers: list[asyncio.Task[None]] = []

    async def __aenter__(self) -> Self:
        self._keepers = [asyncio.create_task(self._keep(program)) for program in self._programs]
        return self

    async def __aexit__(self, *_: object) -> None:
        for keeper in self._keepers:
            keeper.cancel()
        try:
            task = asyncio.current_task()
            if task and task.cancelling() < 2:
                await self._stop_gently()
        finally:
            for child in self._children.values():
                child.close()

    async def _keep(self, program: Program) -> None:
        failures = 0
        while True:
            started_at = time.monotonic()
            ending, refused = await self._run_once(program)
            failures = failures + 1 if time.monotonic() - started_at < _STEADY_SECONDS else 1
            if self.starting and refused:
                self.failure = ending
                return
            if self.starting and failures >= _FAILED_STARTS_ALLOWED:
                self.failure = f"Gave up after {failures} starts: {ending}. See {program.log}"
                return
            delay = restart_delay_seconds(failures)
            say(f"{ending.rstrip('.')}. Restarting it in {delay:g} s. Its log is {program.log}")
            await asyncio.sleep(delay)

    async def _run_once(self, program: Program) -> tuple[str, bool]:
        """How the run ended, and whether it takes the operator to put that right."""
        try:
            child = self._children[program.name] = Child(program)
        except OSError as error:
            return f"{program.name} cannot start: {error}", True
        status = await child.wait()
        child.close()
        if status == os.EX_CONFIG:
            return f"{program.name} cannot start: {child.last_line()}", True
        return child.ending(), False

    async def _stop_gently(self) -> None:
        for child in self._children.values():
            child.process.terminate()
            child.process.send_signal(signal.SIGCONT)  # A frozen process cannot act on SIGTERM.
        if names := await self._still_running_after(_QUIET_STOP_SECONDS):
            say(
                f"Waiting up to {self._stop_seconds:g} s for {names} {self._stopping}. "
                "Press Ctrl-C to kill."
            )
            if names := await self._still_running_after(self._stop_seconds - _QUIET_STOP_SECONDS):
                say(f"Killing {names}.")

    async def _still_running_after(self, seconds: float) -> str:
        deadline = time.monotonic() + seconds
        while True:
            names = [name for name, child in self._children.items() if child.running]
            if not names or time.monotonic() > deadline:
                return ", ".join(names)
            await asyncio.sleep(POLL_SECONDS)
