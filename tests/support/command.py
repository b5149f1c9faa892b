"""A command in a process of its own, run as an operator would run it."""

import os
import subprocess
import sys
import tempfile
import time

DEADLINE_SECONDS = 60


def eventually(condition, within_s=DEADLINE_SECONDS):
    """The first true value of `condition()`."""
    deadline = time.monotonic() + within_s
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still false after {within_s} s"
        time.sleep(0.05)
    return value


def processes():
    """Every live process, as {pid: (parent's pid, command line)}. A zombie is not alive."""
    table = subprocess.check_output(["ps", "-Aww", "-o", "pid=,ppid=,stat=,args="], text=True)
    rows = (line.split(None, 3) for line in table.splitlines())
    return {int(pid): (int(up), args) for pid, up, state, args in rows if state[0] != "Z"}


class Command:
    """`python ARGUMENTS`, with no HOOKLEDGER_* variable but the cache's and those in `env`."""

    def __init__(self, *arguments, env=None):
        inherited = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith("HOOKLEDGER_") or name == "HOOKLEDGER_CACHE_DIR"
        }
        self._output = tempfile.TemporaryFile("ab+")  # noqa: SIM115
        self.process = subprocess.Popen(
            [sys.executable, *map(str, arguments)],
            env=inherited | {name: str(value) for name, value in (env or {}).items()},
            stdin=subprocess.DEVNULL,
            stdout=self._output,
            stderr=self._output,
        )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        print(self.output)
        self._output.close()

    @property
    def output(self):
        return os.pread(self._output.fileno(), 1 << 20, 0).decode()

    def wait_for(self, text):
        eventually(lambda: text in self.output or self.process.poll() is not None)
        assert text in self.output

    def finish(self, signal=None):
        """The exit status, after sending `signal` if there is one."""
        if signal:
            self.process.send_signal(signal)
        return self.process.wait(DEADLINE_SECONDS)

    def children(self):
        """{pid: command line}"""
        return {pid: args for pid, (up, args) in processes().items() if up == self.process.pid}

    def child(self, word):
        """The pid of the child whose command line holds `word`, or None."""
        return next((pid for pid, args in self.children().items() if word in args), None)


def hookledger(*arguments, env=None):
    return Command("-m", "hookledger_cli", *arguments, env=env)
