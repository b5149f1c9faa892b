"""A child process that cannot outlive this one."""

import asyncio
import os
import shutil
import signal
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from pathlib import Path

POLL_SECONDS = 0.05
MAX_LOG_BYTES = 5 * 1024 * 1024
_TAIL_BYTES = 8192

# Leads the child's process group and reads a pipe that only we can write to. However we die, the
# kernel closes that pipe. A group of its own also keeps the terminal's Ctrl-C from the child, so
# that we choose the order of stopping.
_TETHER = ("/bin/sh", "-c", "trap '' HUP INT TERM; read -r _; kill -s KILL 0")


@dataclass(frozen=True)
class Program:
    name: str
    command: Sequence[str | Path]
    log: Path
    env: Mapping[str, str] = field(default_factory=dict, repr=False)
    """Added to our own environment."""
    cwd: Path | None = None


class Child:
    """One run of a program, started on construction. Its owner must call `close`."""

    def __init__(self, program: Program) -> None:
        self.program = program
        program.log.parent.mkdir(parents=True, exist_ok=True)
        with program.log.open("ab") as log, ExitStack() as on_failure:
            self._log_start = log.tell()
            self._tether = on_failure.enter_context(
                subprocess.Popen(_TETHER, stdin=subprocess.PIPE, process_group=0)
            )
            self.process = subprocess.Popen(
                program.command,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                env={**os.environ, **program.env},
                cwd=program.cwd,
                process_group=self._tether.pid,
            )
            on_failure.pop_all()

    @property
    def running(self) -> bool:
        return self.process.poll() is None

    async def wait(self) -> int:
        """The exit status. Keeps the log within its bound meanwhile; the caller bounds the wait."""
        while self.running:
            self._rotate_log()
            await asyncio.sleep(POLL_SECONDS)
        return self.process.returncode

    def close(self) -> None:
        """Kill whatever is left of the child and of its own children. Safe to repeat."""
        self.process.kill()
        if self._tether.returncode is None:
            self._tether.communicate()
        self.process.wait()

    def output(self) -> list[str]:
        """The last few lines of this run."""
        with suppress(OSError), self.program.log.open("rb") as log:
            log.seek(max(self._log_start, log.seek(0, os.SEEK_END) - _TAIL_BYTES))
            return log.read(_TAIL_BYTES).decode(errors="replace").strip().splitlines()
        return []

    def last_line(self) -> str:
        return "".join(self.output()[-1:])

    def ending(self) -> str:
        """How the child ended, as a clause that starts with its name."""
        status = self.process.returncode
        if status < 0:
            return (
                f"{self.program.name} was ended by signal {-status} ({signal.strsignal(-status)})"
            )
        return f"{self.program.name} exited with status {status}"

    def _rotate_log(self) -> None:
        # The child writes straight to the file, so it never waits for us, and a rename would not
        # move it on. A full disk or a deleted log is no reason to stop supervising.
        log = self.program.log
        with suppress(OSError):
            if log.stat().st_size > MAX_LOG_BYTES:
                try:
                    shutil.copyfile(log, f"{log}.1")
                finally:
                    os.truncate(log, 0)
                    self._log_start = 0
