"""The demo's sample data: a shop with a healthy, a flaky and a broken endpoint."""

import json
import random
from dataclasses import dataclass
from http import HTTPStatus

from hookledger import Hookledger, HookledgerError
from hookledger_cli.demo_receiver import Receiver

APP = "demo-shop"
POLICY = "demo-quick"
DELAYS_SECONDS = (0.5, 1)
EVENT_TYPES = ("order.created", "invoice.paid", "customer.updated")


@dataclass(frozen=True)
class SampleEndpoint:
    name: str
    habit: str
    event_types: tuple[str, ...]
    # One for each attempt that a delivery should take.
    answers: tuple[int, ...]


ENDPOINTS = (
    SampleEndpoint("warehouse", "always works", ("order.created", "invoice.paid"), (200,)),
    SampleEndpoint("billing", "fails twice, then works", ("invoice.paid",), (500, 502, 200)),
    SampleEndpoint("old-crm", "always fails", ("customer.updated",), (500, 500, 500)),
)


@dataclass(frozen=True)
class Published:
    id: str
    event_type: str
    payload: bytes


async def set_up(client: Hookledger, receiver: Receiver) -> dict[str, SampleEndpoint]:
    """Returns the endpoints by id. Those of an earlier run are reused, with their history."""
    await client.put_policy(POLICY, DELAYS_SECONDS)
    try:
        await client.create_app("Demo shop", uid=APP)
    except HookledgerError as error:
        if error.status != HTTPStatus.CONFLICT:
            raise
    existing = {endpoint.uid async for endpoint in client.endpoints(APP)}
    by_id = {}
    for sample in ENDPOINTS:
        url = f"{receiver.url}/{sample.name}"
        fields = {
            "name": sample.name,
            "description": f"A sample that {sample.habit}.",
            "event_types": sample.event_types,
            "policy": POLICY,
            "disabled": False,
            "paused": False,
        }
        if sample.name in existing:
            endpoint = await client.update_endpoint(APP, sample.name, url=url, **fields)
        else:
            endpoint = await client.create_endpoint(APP, url, uid=sample.name, **fields)
        receiver.expect(sample.name, await client.endpoint_secret(APP, endpoint.id), sample.answers)
        by_id[endpoint.id] = sample
    return by_id


async def publish_sample(client: Hookledger, event_type: str) -> Published:
    details = {
        "id": f"{event_type.partition('.')[0]}-{random.randrange(1000, 10_000)}",
        "customer": f"customer-{random.randrange(1000, 10_000)}",
        "amount": random.randrange(500, 50_000),
        "currency": "EUR",
    }
    payload = json.dumps({"type": event_type, "data": details}).encode()
    return Published((await client.publish(APP, event_type, payload)).id, event_type, payload)
