"""Builds a signed webhook request."""

from hookledger_common.entities import Endpoint
from hookledger_common.events import Work
from hookledger_common.signing import key_of, signature
from hookledger_common.urls import parse_target


class Webhook:
    """What all requests to one revision of an endpoint share. Raises `InvalidUrl`."""

    def __init__(self, endpoint: Endpoint, destination: Endpoint) -> None:
        self.endpoint = endpoint
        self.destination = destination
        self.target = parse_target(destination.url)
        self._key = key_of(endpoint.secret)

    def headers(self, work: Work, delivery: str, body: bytes, now_ms: int) -> list[bytes]:
        message_id, timestamp = work.message.encode(), b"%d" % (now_ms // 1000)
        signed = signature(self._key, message_id, timestamp, body)
        return [
            b"content-type: " + (work.content_type or "application/json").encode(),
            b"idempotency-key: " + delivery.encode(),
            b"webhook-id: " + message_id,
            b"webhook-timestamp: " + timestamp,
            b"webhook-signature: " + signed,
            b"svix-id: " + message_id,
            b"svix-timestamp: " + timestamp,
            b"svix-signature: " + signed,
        ]
