"""`hookledger up`: run the stack until told to stop."""

import asyncio
import os
from collections.abc import Sequence
from pathlib import Path

from hookledger_cli.stack import Stack, running_stack
from hookledger_cli.terminal import run_until_signalled, say


def up(data_dir: Path, host: str, port: int, kafka_port: int, allow_network: Sequence[str]) -> None:
    async def run() -> None:
        async with running_stack(
            data_dir, host=host, port=port, kafka_port=kafka_port, allow_network=allow_network
        ) as stack:
            print(banner(stack), flush=True)
            try:
                await asyncio.Event().wait()
            finally:
                say("Stopping.")

    run_until_signalled(run())


def banner(stack: Stack) -> str:
    # A token that the operator chose is one they have, and our output may end up in a log.
    token = "$HOOKLEDGER_ADMIN_TOKEN" if os.environ.get("HOOKLEDGER_ADMIN_TOKEN") else stack.token
    return f"""\
Hookledger is ready. Press Ctrl-C to stop it.

  Address  {stack.url}
  Token    {token}
  Kafka    {stack.kafka_bootstrap}
  Data     {stack.data_dir}

Create an app:

  curl '{stack.url}/api/v1/app' \\
    -H "Authorization: Bearer {token}" \\
    -H 'Content-Type: application/json' -d '{{"name":"Acme","uid":"acme"}}'
"""
