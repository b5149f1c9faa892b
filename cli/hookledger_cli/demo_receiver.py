"""The demo's stand-in for a customer's servers. It checks signatures as a real receiver should."""

import asyncio
import http.client
import io
from collections import deque
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager, closing, suppress
from dataclasses import dataclass
from http import HTTPStatus

from standardwebhooks import Webhook, WebhookVerificationError

from hookledger_cli.ports import LOOPBACK, base_url

_REMEMBERED = 1000
_READ_SECONDS = 10


@dataclass(frozen=True)
class Arrival:
    endpoint: str
    message_id: str
    number: int
    body: bytes
    verified: bool
    answer: int


class Receiver:
    """Serves each endpoint at `/<name>`, and remembers the latest arrivals."""

    url: str

    def __init__(self, on_arrival: Callable[[Arrival], None]) -> None:
        self._on_arrival = on_arrival
        self._endpoints: dict[str, tuple[Webhook, Sequence[int]]] = {}
        self._arrivals: deque[Arrival] = deque(maxlen=_REMEMBERED)

    def expect(self, endpoint: str, secret: str, answers: Sequence[int]) -> None:
        """Attempts at one message get `answers` in turn, and the last of them from then on."""
        self._endpoints[endpoint] = Webhook(secret), answers

    def arrivals(self, endpoint: str, message_id: str) -> list[Arrival]:
        return [a for a in self._arrivals if (a.endpoint, a.message_id) == (endpoint, message_id)]

    async def serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        # Whatever is not a whole HTTP request in time is hung up on.
        malformed = OSError, EOFError, ValueError, http.client.HTTPException
        with closing(writer), suppress(asyncio.LimitOverrunError, *malformed):
            async with asyncio.timeout(_READ_SECONDS):
                head = io.BytesIO(await reader.readuntil(b"\r\n\r\n"))
                _, path, _ = head.readline().decode().split()
                headers = http.client.parse_headers(head)
                body = await reader.readexactly(int(headers.get("content-length", 0)))
            status = HTTPStatus(self._answer(path.removeprefix("/"), dict(headers.items()), body))
            writer.write(
                f"HTTP/1.1 {status.value} {status.phrase}\r\nconnection: close\r\n"
                f"content-length: {len(status.phrase)}\r\n\r\n{status.phrase}".encode()
            )

    def _answer(self, endpoint: str, headers: dict[str, str], body: bytes) -> int:
        if endpoint not in self._endpoints:
            return HTTPStatus.NOT_FOUND
        webhook, answers = self._endpoints[endpoint]
        message_id = headers.get("webhook-id", "")
        number = len(self.arrivals(endpoint, message_id)) + 1
        try:
            webhook.verify(body, headers, json_parse=False)
            verified, answer = True, answers[min(number, len(answers)) - 1]
        except WebhookVerificationError:
            verified, answer = False, HTTPStatus.UNAUTHORIZED.value
        self._arrivals.append(Arrival(endpoint, message_id, number, body, verified, answer))
        self._on_arrival(self._arrivals[-1])
        return answer


@asynccontextmanager
async def receiving(on_arrival: Callable[[Arrival], None]) -> AsyncIterator[Receiver]:
    receiver = Receiver(on_arrival)
    async with await asyncio.start_server(receiver.serve, LOOPBACK, 0) as server:
        receiver.url = base_url(LOOPBACK, server.sockets[0].getsockname()[1])
        yield receiver
