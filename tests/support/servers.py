"""One real Kafka and one real MongoDB, run as `hookledger up` runs them.

Every call blocks. From a test whose event loop must keep turning, use `asyncio.to_thread`.
"""

import asyncio
import signal
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

from hookledger_cli.child import POLL_SECONDS, Child
from hookledger_cli.install import ensure_installed
from hookledger_cli.kafka import Kafka
from hookledger_cli.mongodb import MongoDB, socket_path
from hookledger_cli.ports import free_ports

DEADLINE_SECONDS = 60


def _finish(coroutine):
    # On a thread, because the caller may be inside a running loop.
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(asyncio.run, coroutine).result()


class Server:
    """Keeps its data and its address across restarts."""

    def __init__(self, server):
        self._server = server
        self._child = None

    @property
    def pid(self):
        return self._child.process.pid

    @property
    def running(self):
        return bool(self._child and self._child.running)

    def start(self, *, wait=True):
        """Does nothing to a server that is running."""
        if not self.running:
            self.close()
            self._child = Child(_finish(self._server.prepare()))
        if wait:
            self.wait_until_ready()

    def wait_until_ready(self):
        deadline = time.monotonic() + DEADLINE_SECONDS
        while not self._server.accepts_connections():
            if not self._child.running or time.monotonic() > deadline:
                output = "\n".join(self._child.output())
                raise RuntimeError(f"{self._child.program.name} did not start:\n{output}")
            time.sleep(POLL_SECONDS)

    def send_signal(self, number):
        """Returns at once: for SIGSTOP and SIGCONT."""
        self._child.process.send_signal(number)

    def stop(self, number=signal.SIGTERM):
        self.send_signal(number)
        self._child.process.wait(DEADLINE_SECONDS)
        self.close()

    def restart(self, number=signal.SIGTERM):
        self.stop(number)
        self.start()

    def close(self):
        if self._child:
            self._child.close()


class Servers:
    """`with Servers() as servers:` gives both, ready. Leaving kills them.

    The data is in a temporary directory, or in `data_dir`, which is kept.
    """

    def __init__(self, data_dir=None):
        self.data_dir = data_dir

    def __enter__(self):
        installation = _finish(ensure_installed())
        with ExitStack() as stack:
            self.data_dir = self.data_dir or Path(
                stack.enter_context(tempfile.TemporaryDirectory(prefix="hookledger-"))
            )
            socket = stack.enter_context(socket_path(self.data_dir))
            kafka = Kafka(installation, self.data_dir, *free_ports(2))
            mongo = MongoDB(installation, self.data_dir, socket)
            self.kafka_bootstrap, self.mongo_url = kafka.bootstrap, mongo.url
            self.kafka, self.mongo = Server(kafka), Server(mongo)
            for server in (self.mongo, self.kafka):
                stack.callback(server.close)
                server.start(wait=False)
            self.mongo.wait_until_ready()
            self.kafka.wait_until_ready()
            self._cleanup = stack.pop_all()
        return self

    def __exit__(self, *_):
        self._cleanup.close()
