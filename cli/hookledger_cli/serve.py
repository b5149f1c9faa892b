"""`hookledger serve`: one service in this process."""

import logging

import uvloop

from hookledger_cli.terminal import plain_startup_errors
from hookledger_common.api.app import build_app
from hookledger_common.api.server import run_service
from hookledger_common.runtime import Runtime
from hookledger_common.settings import Settings, load_settings


def serve(name: str, with_reads: bool) -> None:
    settings = load_settings()
    _set_up_logging(settings)
    with plain_startup_errors():
        uvloop.run(_serve(name, settings, with_reads))


async def _serve(name: str, settings: Settings, with_reads: bool) -> None:
    # Each process imports its own service alone, which keeps it small and quick to start.
    runtime = Runtime(name, settings)
    routers, fast = [], None
    if name == "query" or with_reads:
        from hookledger_query.service import read_routers

        routers += read_routers(runtime)
    if name == "ingest":
        from hookledger_ingest.service import Ingest

        ingest = Ingest(runtime)
        routers, fast, work = routers + ingest.routers, ingest.fast, ingest.run
    elif name == "dispatcher":
        from hookledger_dispatcher.service import Dispatcher

        work = Dispatcher(runtime).run
    elif name == "retry-scheduler":
        from hookledger_scheduler.service import Scheduler

        work = Scheduler(runtime).run
    else:
        from hookledger_query.service import Query

        work = Query(runtime).run
    await run_service(runtime, build_app(runtime, routers, fast), work)


def _set_up_logging(settings: Settings) -> None:
    logging.basicConfig(format="%(asctime)s %(levelname)s %(name)s: %(message)s")
    for package in ("common", "ingest", "dispatcher", "scheduler", "query"):
        logging.getLogger(f"hookledger_{package}").setLevel(settings.log_level.upper())
    # It logs each failed connection, many times a second. Health says the same thing once.
    logging.getLogger("aiokafka").setLevel("INFO" if settings.log_level == "debug" else "CRITICAL")
