"""Runs a service's process from start to stop."""

import asyncio
import gc
import signal
import socket
from collections.abc import Iterator
from contextlib import contextmanager

import uvicorn
from starlette.types import ASGIApp

from hookledger_common.api.cork import CorkedProtocol
from hookledger_common.runtime import Loop, Runtime
from hookledger_common.settings import Settings, StartupError


class _Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """Signals go to `run_service`, which stops things in order."""
        yield


async def run_service(runtime: Runtime, app: ASGIApp, work: Loop) -> None:
    """Serves `app` at once, and runs `work` from when Kafka is there until SIGTERM or SIGINT.

    `work` must return once `runtime.stopping` is set and it has put its affairs in order.
    """
    listener = _listen(runtime.settings)
    server = _Server(
        uvicorn.Config(
            app,
            http=CorkedProtocol,
            ws="none",
            lifespan="off",
            log_config=None,
            access_log=False,
            proxy_headers=False,
            server_header=False,
            timeout_keep_alive=75,
            timeout_graceful_shutdown=10,
        )
    )

    async def run() -> None:
        async with runtime.running():
            calm_the_collector()
            await work()
            await serving

    def stop() -> None:
        server.should_exit = True
        runtime.stopping.set()
        if not runtime.started:
            running.cancel()

    async with asyncio.TaskGroup() as tasks:
        serving = tasks.create_task(server.serve([listener]))
        running = tasks.create_task(run())
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, stop)


def _listen(settings: Settings) -> socket.socket:
    family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
    try:
        return socket.create_server((settings.host, settings.port), family=family, backlog=2048)
    except OSError as error:
        raise StartupError(
            f"Cannot listen on {settings.host}:{settings.port}: {error.strerror}. "
            "Set another HOOKLEDGER_PORT or HOOKLEDGER_HOST."
        ) from None


def calm_the_collector() -> None:
    """Nearly all that a request makes is freed by reference counting, so collect seldom."""
    gc.collect()
    gc.freeze()
    gc.set_threshold(50_000, 10, 10)
