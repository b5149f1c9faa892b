"""Builds a signed webhook request, and judges its answer."""

from hookledger_common.entities import App, Endpoint
from hookledger_common.events import Work
from hookledger_common.signing import key_of, signature
from hookledger_common.urls import Target, parse_target
from hookledger_dispatcher.exchange import Exchange
from hookledger_dispatcher.scrubbing import Scrubber
from hookledger_dispatcher.verdicts import Verdict, judge


class Webhook:
    """What all requests to one revision of an endpoint share. Raises `InvalidUrl`.

    `destination` is the revision whose address and headers are used: an earlier one for a
    delivery that was made before the address changed.
    """

    def __init__(self, app: App, endpoint: Endpoint, destination: Endpoint) -> None:
        self.app = app
        self.endpoint = endpoint
        self.destination = destination
        self.place = (endpoint.id, destination.address)
        self.concurrency = endpoint.max_concurrency
        self.target = self._aim()
        self.scrubber = Scrubber(endpoint, destination)
        self._key = key_of(endpoint.secret)
        self._former_keys = [(key_of(f.secret), f.until_ms) for f in endpoint.former_secrets]
        fixed = {name.lower(): (name, value) for name, value in destination.headers.items()}
        fixed |= {name: (name, value) for name, value in self._own_headers().items()}
        self._fixed = [f"{name}: {value}".encode() for name, value in fixed.values()]
        self._typed = "content-type" in fixed

    def body(self, work: Work, delivery: str, payload: bytes) -> bytes:
        return payload

    def headers(self, work: Work, delivery: str, body: bytes, now_ms: int) -> list[bytes]:
        message_id, timestamp = work.message.encode(), b"%d" % (now_ms // 1000)
        signed = signature(self._key, message_id, timestamp, body)
        for key, until_ms in self._former_keys:
            if now_ms < until_ms:
                signed += b" " + signature(key, message_id, timestamp, body)
        lines = [
            *self._fixed,
            b"idempotency-key: " + delivery.encode(),
            b"webhook-id: " + message_id,
            b"webhook-timestamp: " + timestamp,
            b"webhook-signature: " + signed,
        ]
        if not self._typed:
            lines.append(b"content-type: " + (work.content_type or "application/json").encode())
        if self.app.svix_headers:
            lines += (
                b"svix-id: " + message_id,
                b"svix-timestamp: " + timestamp,
                b"svix-signature: " + signed,
            )
        return lines

    def judge(self, exchange: Exchange, now_ms: int) -> Verdict:
        return judge(exchange, self.endpoint.expected_status, now_ms)

    def _aim(self) -> Target:
        return parse_target(self.destination.url)

    def _own_headers(self) -> dict[str, str]:
        """By lower-case name. Each takes the place of a custom header of that name."""
        return {}
