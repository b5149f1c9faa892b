"""Holds three accounts against each other: the publisher's, the receiver's and the ledger's."""

import hashlib
from collections.abc import Iterator, Sequence

from hookledger import DeliveryDetail
from hookledger_cli.demo_receiver import Arrival
from hookledger_cli.demo_shop import Published, SampleEndpoint


def mismatches(
    message: Published,
    endpoint: SampleEndpoint,
    deliveries: Sequence[DeliveryDetail],
    arrivals: Sequence[Arrival],
) -> Iterator[str]:
    """`deliveries` and `arrivals` are those of this message to this endpoint."""
    plan = list(endpoint.answers) if message.event_type in endpoint.event_types else []
    statuses = ["success" if answer == 200 else "failed" for answer in plan[-1:]]
    attempts = sorted((a for d in deliveries for a in d.attempts), key=lambda a: a.number)
    digest = hashlib.sha256(message.payload).hexdigest()
    comparisons: dict[str, tuple[object, object]] = {
        "the receiver answered": ([a.answer for a in arrivals], plan),
        "signatures that failed": (sum(not a.verified for a in arrivals), 0),
        "payloads that changed": (sum(a.body != message.payload for a in arrivals), 0),
        "the ledger's deliveries are": ([d.status for d in deliveries], statuses),
        "the ledger's answers are": ([a.response_status_code for a in attempts], plan),
        "payload hashes that differ": (sum(a.payload_hash != digest for a in attempts), 0),
    }
    for what, (found, expected) in comparisons.items():
        if found != expected:
            yield f"{message.id} to {endpoint.name}: {what} {found}, expected {expected}"
