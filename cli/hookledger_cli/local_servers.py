"""Kafka and MongoDB for one data directory, except those the operator has pointed elsewhere."""

import os
from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

from hookledger_cli.install import ensure_installed
from hookledger_cli.kafka import Kafka
from hookledger_cli.mongodb import MongoDB, socket_path
from hookledger_cli.ports import LOOPBACK, free_ports, require_free
from hookledger_cli.supervisor import Supervisor

_STOP_SECONDS = 60


@dataclass(frozen=True)
class LocalServers:
    by_name: dict[str, Kafka | MongoDB]
    env: dict[str, str]
    """The variables that lead a service to them."""
    supervisor: Supervisor

    async def missing(self) -> str | None:
        waiting = [name for name, each in self.by_name.items() if not each.accepts_connections()]
        return " and ".join(waiting) or None


@asynccontextmanager
async def local_servers(data_dir: Path, kafka_port: int | None) -> AsyncIterator[LocalServers]:
    """Install and start them, without waiting for them. The caller holds the directory's lock."""
    servers: dict[str, Kafka | MongoDB] = {}
    env = {}
    with ExitStack() as held:
        if not os.environ.get("HOOKLEDGER_KAFKA_BOOTSTRAP"):
            if kafka_port:
                require_free(LOOPBACK, kafka_port, flag="--kafka-port")
            installation = await ensure_installed()
            spare, controller_port = free_ports(2)
            kafka = Kafka(installation, data_dir, kafka_port or spare, controller_port)
            servers["Kafka"], env["HOOKLEDGER_KAFKA_BOOTSTRAP"] = kafka, kafka.bootstrap
        if not os.environ.get("HOOKLEDGER_MONGO_URL"):
            socket = held.enter_context(socket_path(data_dir))
            mongo = MongoDB(await ensure_installed(), data_dir, socket)
            servers["MongoDB"], env["HOOKLEDGER_MONGO_URL"] = mongo, mongo.url
        programs = [await server.prepare() for server in servers.values()]
        async with Supervisor(
            programs, stop_seconds=_STOP_SECONDS, stopping="to write everything to disk"
        ) as supervisor:
            yield LocalServers(servers, env, supervisor)
