"""Everything on one machine: the local servers and the four services, behind one port.

Run these under `terminal.run_until_signalled`, which turns signals into the cancellation that
stops them. They raise `StartupError` when they cannot start, and leave no process behind.
"""

import asyncio
import json
import os
import sys
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import httpx

from hookledger_cli.child import Program
from hookledger_cli.datadir import absolute, claim, is_claimed, kept_secrets
from hookledger_cli.local_servers import local_servers
from hookledger_cli.ports import LOOPBACK, base_url, free_ports, require_free
from hookledger_cli.supervisor import Supervisor
from hookledger_cli.terminal import say
from hookledger_common.settings import Settings, StartupError, load_settings

_RUNNING = "servers.json"
"""Where the local servers of the last `up` listen."""
_PEERS = ("dispatcher", "retry-scheduler", "query")
_ONE_MACHINE_DEFAULTS = {
    "HOOKLEDGER_PARTITIONS": "1",
    "HOOKLEDGER_REPLICAS": "1",
    "HOOKLEDGER_SESSION_TIMEOUT_SECONDS": "4",
}
# Longer than the slowest attempt and the append of its outcome.
_STOP_SECONDS = 140
_START_SECONDS = 300
_REMINDER_SECONDS = 15


@dataclass(frozen=True)
class Stack:
    url: str
    token: str = field(repr=False)
    kafka_bootstrap: str
    data_dir: Path


@asynccontextmanager
async def running_stack(
    data_dir: Path,
    *,
    host: str = LOOPBACK,
    port: int | None = None,
    kafka_port: int | None = None,
    allow_network: Sequence[str] = (),
) -> AsyncIterator[Stack]:
    """Yields once a message can be delivered. A port left as None is a free one."""
    data_dir = absolute(data_dir)
    if port and port == kafka_port:
        raise StartupError(f"--port and --kafka-port are both {port}. Change one of them.")
    with claim(data_dir) as secrets:
        if port:
            require_free(host, port, flag="--port")
        async with local_servers(data_dir, kafka_port) as servers:
            spare, *peer_ports = free_ports(1 + len(_PEERS))
            env = _defaults() | secrets | servers.env
            env |= {"HOOKLEDGER_HOST": host, "HOOKLEDGER_PORT": str(port or spare)}
            if allow_network:
                env["HOOKLEDGER_ALLOW_NETWORK"] = ",".join(allow_network)
            settings = _settings(env)
            (data_dir / _RUNNING).write_text(json.dumps(servers.env))
            url = base_url(host, settings.port)
            async with Supervisor(
                _services(data_dir, env, peer_ports),
                stop_seconds=_STOP_SECONDS,
                stopping="to finish the work in flight",
            ) as services:
                async with httpx.AsyncClient(base_url=url, trust_env=False) as http:
                    await _until_ready(partial(_unhealthy, http), servers.supervisor, services)
                token = settings.admin_token.get_secret_value()
                yield Stack(url, token, settings.kafka_bootstrap, data_dir)


@asynccontextmanager
async def running_servers(data_dir: Path) -> AsyncIterator[Settings]:
    """Kafka and MongoDB: those of the `up` that holds the directory, or else started for this."""
    data_dir = absolute(data_dir)
    if not (data_dir / _RUNNING).exists():
        raise StartupError(f"`hookledger up` has never run in {data_dir}. Check --data-dir.")
    if is_claimed(data_dir):
        theirs = json.loads((data_dir / _RUNNING).read_text())
        yield _settings(_defaults() | kept_secrets(data_dir) | theirs)
        return
    with claim(data_dir) as secrets:
        async with local_servers(data_dir, kafka_port=None) as servers:
            settings = _settings(_defaults() | secrets | servers.env)
            await _until_ready(servers.missing, servers.supervisor)
            yield settings


def _defaults() -> dict[str, str]:
    return {name: os.environ.get(name) or value for name, value in _ONE_MACHINE_DEFAULTS.items()}


def _settings(env: Mapping[str, str]) -> Settings:
    """As a child that is given `env` will read them."""
    own = os.environ.copy()
    os.environ.update(env)
    try:
        return load_settings()
    finally:
        for name in env.keys() - own.keys():
            del os.environ[name]
        os.environ.update(own)


def _services(data_dir: Path, env: dict[str, str], peer_ports: Sequence[int]) -> list[Program]:
    def service(name: str, *flags: str, **own_env: str) -> Program:
        # -P keeps files in the operator's working directory from shadowing modules.
        command = (sys.executable, "-P", "-m", "hookledger_cli", "serve", name, *flags)
        return Program(name, command, data_dir / f"logs/{name}.log", env | own_env)

    peers = [
        service(name, HOOKLEDGER_HOST=LOOPBACK, HOOKLEDGER_PORT=str(port), HOOKLEDGER_PEERS="")
        for name, port in zip(_PEERS, peer_ports, strict=True)
    ]
    peer_urls = ",".join(base_url(LOOPBACK, port) for port in peer_ports)
    return [service("ingest", "--with-reads", HOOKLEDGER_PEERS=peer_urls), *peers]


async def _unhealthy(http: httpx.AsyncClient) -> str | None:
    try:
        response = await http.get("/api/v1/health")
    except httpx.TransportError:
        return "the API to answer"
    finally:
        # httpx connects in a cancel scope, which absorbs a cancellation that lands with its own.
        if (task := asyncio.current_task()) and task.cancelling():
            raise asyncio.CancelledError
    return None if response.status_code == 200 else f"health, which says {response.text}"


async def _until_ready(
    missing: Callable[[], Awaitable[str | None]], *supervisors: Supervisor
) -> None:
    started_at = reminded_at = time.monotonic()
    while what := await missing():
        for supervisor in supervisors:
            if supervisor.failure:
                raise StartupError(supervisor.failure)
        if time.monotonic() - started_at > _START_SECONDS:
            raise StartupError(f"Gave up after waiting {_START_SECONDS} s for {what}")
        if time.monotonic() - reminded_at > _REMINDER_SECONDS:
            say(f"Still waiting for {what}")
            reminded_at = time.monotonic()
        await asyncio.sleep(0.1)
    for supervisor in supervisors:
        supervisor.starting = False
