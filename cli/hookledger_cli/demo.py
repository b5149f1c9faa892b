"""`hookledger demo`: the whole stack, with a sample app, its receivers and some traffic."""

import asyncio
import os
import random
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

import httpx

from hookledger import DeliveryDetail, Hookledger, HookledgerError
from hookledger_cli import demo_shop as shop
from hookledger_cli.demo_check import mismatches
from hookledger_cli.demo_receiver import Arrival, Receiver, receiving
from hookledger_cli.ports import LOOPBACK, require_free
from hookledger_cli.stack import Stack, running_stack
from hookledger_cli.terminal import run_until_signalled, say
from hookledger_common.settings import StartupError

_USUAL_PORT = 8071
_SETTLE_SECONDS = 60
_TRAFFIC_SECONDS = 10


def demo(data_dir: Path, port: int | None, *, once: bool) -> bool:
    """False if the accounts disagreed, or if `once` was stopped before it could tell."""
    # Sample data must never reach a real deployment whose settings are in this shell.
    for variable in ("HOOKLEDGER_KAFKA_BOOTSTRAP", "HOOKLEDGER_MONGO_URL"):
        os.environ.pop(variable, None)
    agreed = run_until_signalled(_run(data_dir, port or _usual_port(), once))
    return not once if agreed is None else agreed


def _usual_port() -> int | None:
    try:
        require_free(LOOPBACK, _USUAL_PORT, flag="--port")
    except StartupError:
        return None
    return _USUAL_PORT


async def _run(data_dir: Path, port: int | None, once: bool) -> bool:
    # The receiver is the last to close, so that attempts in flight at a stop are answered.
    async with (
        receiving(_show_arrival) as receiver,
        running_stack(data_dir, port=port, allow_network=["127.0.0.0/8"]) as stack,
        Hookledger(stack.url, stack.token) as client,
    ):
        try:
            agreed = await _tour(client, receiver)
        except (HookledgerError, httpx.TransportError) as error:
            raise StartupError(f"The demo failed: {error!r}. See {stack.data_dir}/logs.") from None
        if agreed and not once:
            _show(_invitation(stack))
            await _keep_publishing(client)
        return agreed


async def _tour(client: Hookledger, receiver: Receiver) -> bool:
    endpoints = await shop.set_up(client, receiver)
    delays = " and ".join(f"{delay} s" for delay in shop.DELAYS_SECONDS)
    _show(f"\nThe app {shop.APP} has these endpoints, and they are retried after {delays}:\n")
    for endpoint in shop.ENDPOINTS:
        _show(f"  {endpoint.name:10} {endpoint.habit:24} takes {', '.join(endpoint.event_types)}")
    _show(f"\nPublishing {', '.join(shop.EVENT_TYPES)}. The receivers see:\n")
    messages = [await shop.publish_sample(client, event_type) for event_type in shop.EVENT_TYPES]
    deliveries = await _settled(client, messages, endpoints)
    _show("\nThe ledger says:\n")
    for delivery in deliveries:
        assert delivery.endpoint_id
        _show_delivery(endpoints[delivery.endpoint_id].name, delivery)
    faults = [
        fault
        for message in messages
        for endpoint_id, endpoint in endpoints.items()
        for fault in mismatches(
            message,
            endpoint,
            [d for d in deliveries if (d.msg_id, d.endpoint_id) == (message.id, endpoint_id)],
            receiver.arrivals(endpoint.name, message.id),
        )
    ]
    if faults:
        say("\n".join(["\nThe ledger and the receivers do not show what they should:", *faults]))
    else:
        count = sum(len(delivery.attempts) for delivery in deliveries)
        _show(f"\nThe ledger agrees with the receivers on all {count} attempts.")
    return not faults


async def _settled(
    client: Hookledger,
    messages: Sequence[shop.Published],
    endpoints: Mapping[str, shop.SampleEndpoint],
) -> list[DeliveryDetail]:
    """Once none is pending, or as they stand at the deadline. Endpoints a user added are theirs."""
    deadline = time.monotonic() + _SETTLE_SECONDS
    expected = sum(m.event_type in e.event_types for m in messages for e in endpoints.values())
    while True:
        rows = [
            row
            for message in messages
            async for row in client.deliveries(app=shop.APP, msg=message.id)
            if row.endpoint_id in endpoints
        ]
        if sum(row.status != "pending" for row in rows) >= expected or time.monotonic() > deadline:
            return [await client.get_delivery(row.id) for row in rows]
        await asyncio.sleep(0.2)


async def _keep_publishing(client: Hookledger) -> None:
    # Asks the task, because httpx can absorb a cancellation that lands while it connects.
    task = asyncio.current_task()
    try:
        while task and not task.cancelling():
            await asyncio.sleep(_TRAFFIC_SECONDS)
            try:
                await shop.publish_sample(client, random.choices(shop.EVENT_TYPES, (7, 2, 1))[0])
            except (HookledgerError, httpx.TransportError) as error:
                say(f"A sample message was not accepted: {error!r}")
    finally:
        say("Stopping.")


def _show(text: str) -> None:
    print(text, flush=True)


def _show_arrival(arrival: Arrival) -> None:
    signature = "signature verified" if arrival.verified else "BAD SIGNATURE"
    _show(
        f"  {arrival.endpoint:10} {arrival.message_id}  attempt {arrival.number}  "
        f"{signature}  answered {arrival.answer}"
    )


def _show_delivery(endpoint: str, delivery: DeliveryDetail) -> None:
    attempts = sorted(delivery.attempts, key=lambda attempt: attempt.number)
    story = ", ".join(f"{a.response_status_code or a.reason} {a.outcome}" for a in attempts)
    _show(f"  {endpoint:10} {delivery.event_type:17} {delivery.status:8} {story}")
    if delivery.status == "failed":
        _show(f"  {'':10} {delivery.reason}: {delivery.hint}")


def _invitation(stack: Stack) -> str:
    token = "$HOOKLEDGER_ADMIN_TOKEN" if os.environ.get("HOOKLEDGER_ADMIN_TOKEN") else stack.token
    return f"""
Hookledger keeps serving, with a sample message every {_TRAFFIC_SECONDS} s. Press Ctrl-C to stop it.

  Address  {stack.url}
  Token    {token}
  Data     {stack.data_dir}

Publish a message of your own, and watch it arrive here:

  curl {stack.url}/api/v1/app/{shop.APP}/msg \\
    -H "Authorization: Bearer {token}" \\
    -H 'Content-Type: application/json' -d '{{"eventType":"invoice.paid","payload":{{"id":1}}}}'

Read the ledger:

  curl '{stack.url}/api/v1/delivery?app={shop.APP}&limit=3' \\
    -H "Authorization: Bearer {token}"
"""
