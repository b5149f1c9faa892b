"""A fresh `hookledger up`, as a user would start it."""

import asyncio
import secrets
import sysconfig
import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing, suppress
from pathlib import Path

import httpx

from benchmarks.server import Server
from benchmarks.waiting import VoidRun
from hookledger import Hookledger, HookledgerError
from hookledger_cli.child import Child, Program
from hookledger_cli.ports import LOOPBACK, free_ports

# The first start on a machine also downloads Kafka and MongoDB.
_START_SECONDS = 600
_STOP_SECONDS = 60


@asynccontextmanager
async def local_server() -> AsyncIterator[Server]:
    port, kafka_port = free_ports(2)
    token = secrets.token_urlsafe()
    with tempfile.TemporaryDirectory(prefix="hookledger-bench-") as folder:
        command: list[str | Path] = [
            Path(sysconfig.get_path("scripts"), "hookledger"),
            "up",
            f"--data-dir={folder}/data",
            f"--host={LOOPBACK}",
            f"--port={port}",
            f"--kafka-port={kafka_port}",
            "--allow-network=127.0.0.0/8",
        ]
        # Blank, so that settings meant for a real deployment never send this load there.
        env = dict.fromkeys(("HOOKLEDGER_KAFKA_BOOTSTRAP", "HOOKLEDGER_MONGO_URL"), "")
        env["HOOKLEDGER_ADMIN_TOKEN"] = token
        with closing(Child(Program("hookledger up", command, Path(folder, "up.log"), env))) as up:
            try:
                async with Hookledger(f"http://{LOOPBACK}:{port}", token) as client:
                    await _await_health(up, client)
                    yield Server(client, up.process.pid)
            finally:
                up.process.terminate()
                await asyncio.wait_for(up.wait(), _STOP_SECONDS)


async def _await_health(up: Child, client: Hookledger) -> None:
    with suppress(TimeoutError):
        async with asyncio.timeout(_START_SECONDS):
            while up.running:
                with suppress(httpx.TransportError, HookledgerError):
                    if (await client.health()).ok:
                        return
                await asyncio.sleep(0.2)
    raise VoidRun("\n".join(["`hookledger up` did not become healthy. It said:", *up.output()]))
