"""A loopback receiver that does as little as it can, since it shares the sender's cores."""

import asyncio
import time
from array import array
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import cast

from httptools import HttpRequestParser

from benchmarks.payloads import number_in
from benchmarks.waiting import VoidRun

_ANSWER = b"HTTP/1.1 200 OK\r\ncontent-length: 0\r\n\r\n"


class Arrivals:
    """When each message reached each endpoint of its app. Endpoint n has the path `/n`."""

    def __init__(self, messages: int, endpoints: int = 1) -> None:
        self.expected = messages * endpoints
        self.times = array("d", [0]) * self.expected
        self.distinct = 0
        self._endpoints = endpoints
        self._repeated = 0
        self._strange = 0

    def record(self, path: bytes, body: bytes) -> None:
        try:
            slot = number_in(body) * self._endpoints + int(path[1:])
            seen = self.times[slot]
        except (ValueError, IndexError):
            self._strange += 1
            return
        if seen:
            self._repeated += 1
        else:
            self.times[slot] = time.perf_counter()
            self.distinct += 1

    def check(self) -> None:
        if self._repeated or self._strange:
            raise VoidRun(f"{self._repeated:,} repeated, {self._strange:,} never published")


class Receiver:
    """Answers 200 after `delay_seconds`. With None, it answers nothing until `release`."""

    url: str

    def __init__(self, record: Callable[[bytes, bytes], None], delay_seconds: float | None) -> None:
        self.record = record
        self.delay_seconds = delay_seconds
        self.connections: set[_Connection] = set()

    def release(self) -> None:
        self.delay_seconds = 0
        for connection in self.connections:
            if connection.held:
                connection.answer()


@asynccontextmanager
async def receiving(
    record: Callable[[bytes, bytes], None], delay_seconds: float | None = 0
) -> AsyncIterator[Receiver]:
    """Calls `record` with each request's path and body."""
    receiver = Receiver(record, delay_seconds)
    server = await asyncio.get_running_loop().create_server(
        lambda: _Connection(receiver), "127.0.0.1", 0, backlog=4096
    )
    receiver.url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
    try:
        yield receiver
    finally:
        server.close()
        for connection in list(receiver.connections):
            connection.transport.close()
        await server.wait_closed()


class _Connection(asyncio.Protocol):
    """Has no `on_header`, so the parser makes no call into Python for headers."""

    def __init__(self, receiver: Receiver) -> None:
        self.held = False
        self._receiver = receiver
        self._parser = HttpRequestParser(self)
        self._loop = asyncio.get_running_loop()
        self._path = self._body = b""

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)
        self._receiver.connections.add(self)

    def connection_lost(self, exc: Exception | None) -> None:
        self._receiver.connections.discard(self)

    def data_received(self, data: bytes) -> None:
        self._parser.feed_data(data)

    def on_url(self, piece: bytes) -> None:
        self._path += piece

    def on_body(self, piece: bytes) -> None:
        self._body += piece

    def on_message_complete(self) -> None:
        self._receiver.record(self._path, self._body)
        self._path = self._body = b""
        delay = self._receiver.delay_seconds
        if delay == 0:
            self.transport.write(_ANSWER)
        elif delay is None:
            self.held = True
        else:
            self._loop.call_later(delay, self.answer)

    def answer(self) -> None:
        self.held = False
        if not self.transport.is_closing():
            self.transport.write(_ANSWER)
