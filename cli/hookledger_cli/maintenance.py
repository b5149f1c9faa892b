"""Finds the servers that `rebuild` and `verify` work on."""

import logging
import os
from collections.abc import Awaitable, Callable
from pathlib import Path

from hookledger_cli.datadir import default_data_dir
from hookledger_cli.stack import running_servers
from hookledger_cli.terminal import plain_startup_errors, run_until_signalled
from hookledger_common.kafka.group import OUTAGES
from hookledger_common.settings import Settings, StartupError, load_settings

_PRODUCTION = ("KAFKA_BOOTSTRAP", "MONGO_URL", "ENCRYPTION_KEY")


def maintain(task: Callable[[Settings], Awaitable[bool]], data_dir: Path | None) -> int:
    """Runs `task` on the services' own settings if they are set, and else on `up`'s data."""

    async def run() -> bool:
        try:
            if data_dir is None and all(os.environ.get(f"HOOKLEDGER_{n}") for n in _PRODUCTION):
                return await task(load_settings())
            async with running_servers(data_dir or default_data_dir()) as settings:
                return await task(settings)
        except* OUTAGES as outage:
            raise StartupError("Kafka or MongoDB is not answering. Run this again.") from outage

    logging.disable(logging.ERROR)
    with plain_startup_errors():
        return 0 if run_until_signalled(run()) else 1
