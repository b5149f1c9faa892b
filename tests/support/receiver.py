"""A real HTTP/1.1 receiver on loopback that records requests and answers as a test tells it to."""

import asyncio
import inspect
import time
from collections.abc import AsyncIterator
from dataclasses import dataclass, field


@dataclass(frozen=True, slots=True)
class Request:
    method: str
    target: bytes  # as on the request line
    headers: dict[str, str]  # names in lower case; a repeated header's values joined by ", "
    body: bytes
    arrived_at: float  # time.time()
    connection: int  # counts from 1, in the order accepted


@dataclass(frozen=True, slots=True)
class Reply:
    status: int = 200
    headers: dict[str, str] = field(default_factory=dict)
    body: bytes = b""

    def __bytes__(self):
        headers = {"content-length": len(self.body), **self.headers}
        lines = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
        return f"HTTP/1.1 {self.status} Status\r\n{lines}\r\n".encode() + self.body


async def hang(request):
    """A `respond` that never answers."""
    await asyncio.Event().wait()


class Receiver:
    """`respond(request)`, plain or async, returns one of:

    - a status or a `Reply`, after which the connection stays open;
    - bytes, or an async generator of bytes, which are written as they are before the connection
      is closed. So `b""` hangs up without answering.

    It is cancelled if the sender hangs up. If it raises, so does leaving the `async with`.
    """

    def __init__(self, respond=lambda request: 200, *, tls=None, host="127.0.0.1", port=0):
        self.respond = respond
        self.host = host
        self.port = port
        self.requests: list[Request] = []
        self.connections_accepted = 0
        self.open_connections = set()
        self._tls = tls
        self._arrival = asyncio.Event()
        self._answering = set()
        self._errors = []

    async def __aenter__(self):
        self._server = await asyncio.get_running_loop().create_server(
            lambda: _Connection(self), self.host, self.port, ssl=self._tls, backlog=4096
        )
        self.port = self._server.sockets[0].getsockname()[1]
        return self

    async def __aexit__(self, *exc_info):
        self._server.close()
        await self.drop_connections()
        await asyncio.gather(*self._answering, return_exceptions=True)
        if self._errors:
            raise self._errors[0]

    def url(self, path="/", *, host=None):
        """`host` is a name to use in place of the address."""
        host = host or (f"[{self.host}]" if ":" in self.host else self.host)
        return f"{'https' if self._tls else 'http'}://{host}:{self.port}{path}"

    async def wait_for(self, count, within_s=10):
        """Every request so far, once there are at least `count`."""
        try:
            async with asyncio.timeout(within_s):
                while len(self.requests) < count:
                    self._arrival.clear()
                    await self._arrival.wait()
        except TimeoutError:
            arrived = len(self.requests)
            raise AssertionError(f"{arrived} of {count} requests came in {within_s} s") from None
        return list(self.requests)

    async def drop_connections(self):
        async with asyncio.timeout(5):
            while True:
                # A connection that was just accepted takes a few turns of the loop to show up.
                for _ in range(3):
                    await asyncio.sleep(0)
                if not self.open_connections:
                    return
                for connection in list(self.open_connections):
                    connection.transport.abort()


class _Connection(asyncio.Protocol):
    def __init__(self, receiver):
        self._receiver = receiver
        self._buffer = bytearray()
        self._head = None
        self._task = None
        self._writable = asyncio.Event()
        self._writable.set()

    def connection_made(self, transport):
        self.transport = transport
        self._receiver.open_connections.add(self)
        self._receiver.connections_accepted += 1
        self._number = self._receiver.connections_accepted

    def connection_lost(self, error):
        self._receiver.open_connections.discard(self)
        if self._task:
            self._task.cancel()

    def pause_writing(self):
        self._writable.clear()

    def resume_writing(self):
        self._writable.set()

    def data_received(self, data):
        self._buffer += data
        while request := self._next_request():
            self._receiver.requests.append(request)
            self._receiver._arrival.set()
            self._task = asyncio.create_task(self._answer(request))
            self._receiver._answering.add(self._task)
            self._task.add_done_callback(self._receiver._answering.discard)

    def _next_request(self):
        if self._head is None:
            end = self._buffer.find(b"\r\n\r\n")
            if end < 0:
                return None
            self._head = _parse_head(bytes(self._buffer[:end]))
            del self._buffer[: end + 4]
        method, target, headers = self._head
        length = int(headers.get("content-length", 0))
        if len(self._buffer) < length:
            return None
        body = bytes(self._buffer[:length])
        del self._buffer[:length]
        self._head = None
        return Request(method, target, headers, body, time.time(), self._number)

    async def _answer(self, request):
        try:
            answer = self._receiver.respond(request)
            await self._write(await answer if inspect.isawaitable(answer) else answer)
        except Exception as error:
            self._receiver._errors.append(error)
            self.transport.abort()

    async def _write(self, answer):
        if isinstance(answer, int | Reply):
            await self._send(bytes(Reply(answer) if isinstance(answer, int) else answer))
            return
        if isinstance(answer, AsyncIterator):
            async for chunk in answer:
                await self._send(chunk)
                # An endless answer must leave the loop to others, and notice a hang-up.
                await asyncio.sleep(0)
        else:
            await self._send(answer)
        self.transport.close()

    async def _send(self, data):
        await self._writable.wait()
        if not self.transport.is_closing():
            self.transport.write(data)


def _parse_head(head):
    request_line, _, block = head.partition(b"\r\n")
    method, target, _ = request_line.split(b" ")
    headers = {}
    for line in block.decode(errors="surrogateescape").split("\r\n"):
        name, _, value = line.partition(":")
        name, value = name.lower(), value.strip(" \t")
        headers[name] = f"{headers[name]}, {value}" if name in headers else value
    return method.decode(), target, headers
