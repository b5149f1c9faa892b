"""Sends requests over a fixed set of connections, one at a time on each."""

import asyncio
import time
from collections import deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import cast

from httptools import HttpResponseParser

from benchmarks.requests import Requests
from benchmarks.waiting import VoidRun


class Publisher:
    def __init__(self, requests: Requests) -> None:
        self.requests = requests
        self.accepted = 0
        self.refusal: str | None = None
        # First in, first out, so that no connection idles into the server's keep-alive timeout.
        self.idle: deque[_Connection] = deque()
        self._sent = 0
        self._due = 0

    def flood(self) -> float:
        """Lets every request leave as soon as a connection is free. Returns the time."""
        started_at = time.perf_counter()
        self._due = self.requests.count
        self.send_due()
        return started_at

    async def pace(self, per_second: int) -> list[float]:
        """Returns when each request was planned to leave. A slow server never moves the plan."""
        started_at = time.perf_counter()
        plan = [started_at + index / per_second for index in range(self.requests.count)]
        for planned_at in plan:
            while (early := planned_at - time.perf_counter()) > 0:  # noqa: ASYNC110
                # uvloop rounds to milliseconds, and would spin on anything shorter.
                await asyncio.sleep(max(early, 0.001))
            self.check()
            self._due += 1
            self.send_due()
        return plan

    def send_due(self) -> None:
        while self._sent < self._due and self.idle and not self.refusal:
            self.idle.popleft().transport.write(self.requests.build(self._sent))
            self._sent += 1

    def check(self) -> None:
        if self.refusal:
            raise VoidRun(f"a publish was refused: {self.refusal}")


@asynccontextmanager
async def publishing(requests: Requests, connections: int) -> AsyncIterator[Publisher]:
    publisher, url, transports = Publisher(requests), requests.url, []
    secure = url.scheme == "https"
    try:
        async with asyncio.timeout(30):
            for _ in range(min(connections, requests.count)):
                transport, _protocol = await asyncio.get_running_loop().create_connection(
                    lambda: _Connection(publisher),
                    url.host,
                    url.port or (443 if secure else 80),
                    ssl=secure or None,
                )
                transports.append(transport)
        yield publisher
    finally:
        for transport in transports:
            transport.abort()


class _Connection(asyncio.Protocol):
    def __init__(self, publisher: Publisher) -> None:
        self._publisher = publisher
        self._parser = HttpResponseParser(self)
        self._batched = publisher.requests.batch > 1
        self._body = b""

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)
        self._publisher.idle.append(self)

    def connection_lost(self, exc: Exception | None) -> None:
        if self in self._publisher.idle:
            self._publisher.idle.remove(self)
        elif not self._publisher.refusal:
            self._publisher.refusal = "the connection closed without an answer"

    def data_received(self, data: bytes) -> None:
        self._parser.feed_data(data)

    def on_body(self, piece: bytes) -> None:
        self._body += piece

    def on_message_complete(self) -> None:
        publisher, status = self._publisher, self._parser.get_status_code()
        # A batch is answered 202 even if some of its messages are refused.
        cause_at = self._body.find(b'"code"') if self._batched else -1
        if status == 202 and cause_at < 0:
            publisher.accepted += 1
        else:
            cause = self._body[max(cause_at, 0) :][:200]
            publisher.refusal = f"{status} {cause.decode(errors='replace')}"
        self._body = b""
        publisher.idle.append(self)
        publisher.send_due()
