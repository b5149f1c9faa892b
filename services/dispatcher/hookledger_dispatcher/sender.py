"""Sends one POST and says how it ended. No other module imports pycurl.

An exception in a callback can hang every transfer, so no callback here may raise.
"""

import asyncio
import errno
import os
import socket
import ssl
from collections.abc import Iterable
from ipaddress import IPv4Network, IPv6Network
from math import inf
from pathlib import Path
from selectors import EVENT_READ, EVENT_WRITE
from time import monotonic
from typing import Any

import certifi
import pycurl  # type: ignore[import-untyped]

from hookledger_common.reasons import Reason
from hookledger_common.settings import StartupError
from hookledger_common.urls import Target
from hookledger_dispatcher.exchange import Exchange, StaleConnection, Unreachable
from hookledger_dispatcher.guard import Guard
from hookledger_dispatcher.header_lines import header_lines
from hookledger_dispatcher.resolver import BLOCKED, Resolver
from hookledger_dispatcher.response import ResponseReader
from hookledger_dispatcher.socket_watcher import SocketWatcher

MAX_IDLE_CONNECTIONS = 2048
_MAX_IDLE_HANDLES = 2048

_OPTIONS = {
    # Under HTTP/2, one endpoint's failure can take down another's request.
    pycurl.HTTP_VERSION: pycurl.CURL_HTTP_VERSION_1_1,
    pycurl.PROTOCOLS: pycurl.PROTO_HTTP | pycurl.PROTO_HTTPS,
    # Empty means none, whatever the environment says.
    pycurl.PROXY: "",
    pycurl.NOSIGNAL: 1,
    # Every handle holds one such buffer. This is the least that libcurl allows.
    pycurl.UPLOAD_BUFFERSIZE: 16 * 1024,
    # Seconds. A busy connection would otherwise never follow its host to a new address.
    pycurl.MAXLIFETIME_CONN: 300,
    # Refuses any look-up of libcurl's own: ten that hang would stall every other name.
    pycurl.RESOLVER_START_FUNCTION: lambda *_: 1,
}
_EVENTS = {
    pycurl.POLL_IN: EVENT_READ,
    pycurl.POLL_OUT: EVENT_WRITE,
    pycurl.POLL_INOUT: EVENT_READ | EVENT_WRITE,
}
_CURL_EVENTS = (0, pycurl.CSELECT_IN, pycurl.CSELECT_OUT, pycurl.CSELECT_IN | pycurl.CSELECT_OUT)

_TICK_S = 0.01
"""Deadlines are looked at no more often than this."""

# The header lines, the body, and whether to use a new connection.
_Request = tuple[Target, list[bytes], bytes, bool]
_E_WEIRD_SERVER_REPLY = 8
_E_TOO_LARGE = 100
_OUT_OF_RESOURCES = (errno.EMFILE, errno.ENFILE, errno.ENOBUFS, errno.ENOMEM, errno.EADDRNOTAVAIL)


class Sender:
    """Make it, use it and close it on one running event loop."""

    def __init__(
        self,
        *,
        allow_network: Iterable[IPv4Network | IPv6Network],
        ca_file: Path | None,
        dns_servers: list[str],
    ) -> None:
        guard = Guard(allow_network)
        authorities = _choose_ca_file(ca_file)
        self._resolver = Resolver(guard, dns_servers)
        self._transfers = _Transfers(guard, authorities)

    def send(
        self,
        target: Target,
        headers: list[bytes],
        body: bytes,
        *,
        timeout_s: float,
        fresh_connection: bool = False,
    ) -> asyncio.Future[Exchange]:
        """POST `body`, at most once, and end within `timeout_s`, the look-up included.

        `headers` are whole lines without line breaks. With `fresh_connection` the result is never
        `StaleConnection`. Cancelling hangs up on the receiver. The caller bounds how many run.
        """
        request = (target, header_lines(headers, target.credentials), body, fresh_connection)
        deadline = monotonic() + timeout_s
        addresses = self._resolver.cached(target.host)
        if isinstance(addresses, tuple):
            return self._transfers.start(request, addresses, deadline)
        return asyncio.create_task(self._look_up_and_send(request, deadline))

    async def aclose(self) -> None:
        """Sends that are still running are cancelled."""
        self._transfers.close()
        await self._resolver.aclose()

    async def _look_up_and_send(self, request: _Request, deadline: float) -> Exchange:
        host = request[0].host
        try:
            async with asyncio.timeout(deadline - monotonic()):
                addresses = self._resolver.cached(host) or await self._resolver.resolve(host)
        except TimeoutError:
            return Unreachable(Reason.TIMED_OUT, "Time ran out while looking up the host.")
        if isinstance(addresses, Unreachable):
            return addresses
        return await self._transfers.start(request, addresses, deadline)


class _Transfer(asyncio.Future[Exchange]):
    transfers: "_Transfers"
    handle: "_Handle"
    deadline: float

    def cancel(self, msg: Any = None) -> bool:
        if not self.done():
            self.transfers.abort(self.handle)
        return super().cancel(msg)


class _Transfers:
    """Runs libcurl's transfers on the event loop, for far less CPU than `AsyncCurlMulti`."""

    def __init__(self, guard: Guard, ca_file: str) -> None:
        self._guard = guard
        self._ca_file = ca_file
        self._loop = asyncio.get_running_loop()
        self._running: dict[pycurl.Curl, _Transfer] = {}
        self._idle: list[_Handle] = []
        self._timer: asyncio.TimerHandle | None = None
        # The deadlines are the loop's, so that they hold whatever becomes of libcurl.
        self._alarm: asyncio.TimerHandle | None = None
        self._alarm_at = inf
        self._watcher = SocketWatcher(self._advance)
        self._multi = pycurl.CurlMulti()
        self._multi.setopt(pycurl.M_SOCKETFUNCTION, self._on_socket)
        self._multi.setopt(pycurl.M_TIMERFUNCTION, self._on_timer)

    def start(self, request: _Request, addresses: tuple[str, ...], deadline: float) -> _Transfer:
        target, lines, body, fresh_connection = request
        handle = self._idle.pop() if self._idle else _Handle(self._guard, self._ca_file, self)
        handle.aim(target, addresses, fresh_connection)
        handle.load(lines, body)
        self._multi.add_handle(handle.curl)
        transfer = self._running[handle.curl] = _Transfer(loop=self._loop)
        transfer.transfers, transfer.handle, transfer.deadline = self, handle, deadline
        if deadline < self._alarm_at:
            self._set_alarm(deadline)
        return transfer

    def abort(self, handle: "_Handle") -> None:
        del self._running[handle.curl]
        self._multi.remove_handle(handle.curl)
        handle.curl.close()

    def on_new_socket(self, fd: int, purpose: int) -> int:
        self._watcher.forget(fd)
        return 0

    def close(self) -> None:
        if self._multi.closed:
            return
        for transfer in list(self._running.values()):
            transfer.cancel()
        while self._idle:
            self._idle.pop().curl.close()
        self._set_alarm(inf)
        self._multi.close()
        self._on_timer(-1)
        self._watcher.close()

    def _advance(self, ready: list[tuple[int, int]]) -> None:
        # libcurl's limit counts busy connections too, and hanging ones must not evict the rest.
        self._multi.setopt(pycurl.M_MAXCONNECTS, len(self._running) + MAX_IDLE_CONNECTIONS)
        try:
            for fd, events in ready:
                self._multi.socket_action(fd, _CURL_EVENTS[events])
        except pycurl.error as error:
            self._fail_all(error)
        _, finished, failed = self._multi.info_read()
        for curl in finished:
            self._end(curl, 0)
        for curl, code, message in failed:
            self._end(curl, code, message)

    def _end(self, curl: pycurl.Curl, code: int, message: str = "") -> None:
        if (transfer := self._running.pop(curl, None)) is None:
            return
        try:
            self._multi.remove_handle(curl)
            transfer.set_result(transfer.handle.finish(code, message))
        except Exception as error:
            transfer.set_exception(error)
        else:
            if len(self._idle) < _MAX_IDLE_HANDLES:
                self._idle.append(transfer.handle)
                return
        curl.close()

    def _set_alarm(self, at: float) -> None:
        if self._alarm is not None:
            self._alarm.cancel()
        self._alarm_at = at
        if at < inf:
            self._alarm = self._loop.call_later(max(at - monotonic(), _TICK_S), self._expire)

    def _expire(self) -> None:
        now = monotonic()
        for curl in [curl for curl, each in self._running.items() if each.deadline <= now]:
            self._end(curl, pycurl.E_OPERATION_TIMEDOUT)
        self._set_alarm(min((each.deadline for each in self._running.values()), default=inf))

    def _fail_all(self, error: Exception) -> None:
        """libcurl is broken, and may be in a callback. The handles go when the sender closes."""
        for transfer in self._running.values():
            transfer.set_exception(error)
        self._running.clear()

    def _on_socket(self, what: int, fd: int, multi: object, data: object) -> None:
        try:
            self._watcher.watch(fd, _EVENTS.get(what, 0))
        except OSError as error:
            self._fail_all(error)

    def _on_timer(self, delay_ms: int) -> None:
        if self._timer is not None:
            self._timer.cancel()
            self._timer = None
        if delay_ms >= 0:
            due = [(pycurl.SOCKET_TIMEOUT, 0)]
            self._timer = self._loop.call_later(delay_ms / 1000, self._advance, due)


class _Handle:
    """A libcurl handle, used for one send after another. It keeps its options between them."""

    def __init__(self, guard: Guard, ca_file: str, transfers: _Transfers) -> None:
        self._guard = guard
        self._response = ResponseReader()
        self._route: tuple[object, ...] = ()
        self._unpin: list[str] = []
        self._sent = False
        self._stopped: Exchange | None = None
        # A DNS cache of its own, with one entry. The wildcard in `aim` must reach no other handle,
        # and libcurl walks the whole cache after each transfer.
        dns_cache = pycurl.CurlShare()
        dns_cache.setopt(pycurl.SH_SHARE, pycurl.LOCK_DATA_DNS)
        self.curl = pycurl.Curl()
        options = _OPTIONS | {
            pycurl.SHARE: dns_cache,
            pycurl.CAINFO: ca_file,
            pycurl.CAPATH: None,
            pycurl.OPENSOCKETFUNCTION: self._open_socket,
            pycurl.SOCKOPTFUNCTION: transfers.on_new_socket,
            pycurl.PREREQFUNCTION: self._before_request,
            pycurl.HEADERFUNCTION: self._response.on_header,
            pycurl.WRITEFUNCTION: self._response.on_body,
        }
        for option, value in options.items():
            self.curl.setopt(option, value)

    def aim(self, target: Target, addresses: tuple[str, ...], fresh_connection: bool) -> None:
        """The path and query stay out of the URL, which libcurl rewrites and quotes in errors."""
        setopt = self.curl.setopt
        setopt(pycurl.REQUEST_TARGET, target.request_target)
        route = (target.scheme, target.host, target.port, addresses, fresh_connection)
        if route != self._route:
            host = f"[{target.host}]" if ":" in target.host else target.host
            setopt(pycurl.URL, f"{target.scheme}://{host}:{target.port}/")
            # A wildcard, so that only these addresses are dialled however libcurl spells the host.
            setopt(pycurl.RESOLVE, [*self._unpin, f"*:{target.port}:{','.join(addresses)}"])
            setopt(pycurl.FRESH_CONNECT, fresh_connection)
            self._route = route
            self._unpin = [f"-*:{target.port}"]

    def load(self, lines: list[bytes], body: bytes) -> None:
        self.curl.setopt(pycurl.HTTPHEADER, lines)
        self.curl.setopt(pycurl.POSTFIELDS, body)
        self._sent = False
        self._stopped = None

    def finish(self, code: int, message: str) -> Exchange:
        response = self._response
        # libcurl reports a status even if the receiver never finished its headers. That counts
        # only where it was libcurl that gave up on them.
        exchange: Exchange
        if response.headers_ended or (response.has_final_status and _unreadable(code, message)):
            exchange = response.answer(self.curl.getinfo(pycurl.RESPONSE_CODE))
        elif self._stopped is not None and code != pycurl.E_OPERATION_TIMEDOUT:
            exchange = self._stopped
        else:
            exchange = _failure(code, message, self.curl.getinfo(pycurl.OS_ERRNO), self._sent)
        # An idle handle holds on to no payload.
        self.curl.setopt(pycurl.POSTFIELDS, b"")
        response.reset()
        return exchange

    def _open_socket(self, purpose: int, address: Any) -> Any:
        """Judges the address that is really dialled, however libcurl came by it."""
        if self._sent:
            self._stopped = StaleConnection()
        elif not self._guard.allows(address.addr[0]):
            self._stopped = BLOCKED
        else:
            try:
                return _LentSocket(address.family, address.socktype, address.protocol)
            except OSError as error:
                if error.errno in _OUT_OF_RESOURCES:
                    self._stopped = _own_fault(os.strerror(error.errno))
        return pycurl.SOCKET_BAD

    def _before_request(self, *connection: object) -> Any:
        """A second call is libcurl about to repeat the POST, as its pooled connection was dead."""
        self._stopped = StaleConnection() if self._sent else None
        self._sent = True
        return pycurl.PREREQFUNC_OK if self._stopped is None else pycurl.PREREQFUNC_ABORT


class _LentSocket(socket.socket):
    """pycurl duplicates the descriptor, hides any failure to, and drops this object unclosed."""

    def __init__(self, family: int, kind: int, protocol: int) -> None:
        super().__init__(family, kind, protocol)
        os.close(os.dup(self.fileno()))

    def __del__(self) -> None:
        if self.fileno() >= 0:
            self.close()


def _choose_ca_file(setting: Path | None) -> str:
    if setting is None:
        return ssl.get_default_verify_paths().cafile or certifi.where()
    try:
        ssl.create_default_context(cafile=setting)
    except OSError as error:
        raise StartupError(
            f"HOOKLEDGER_CA_FILE must name a file of PEM certificates. {setting}: {error}"
        ) from None
    return str(setting)


def _failure(code: int, message: str, os_errno: int, sent: bool) -> Unreachable:
    if code == pycurl.E_OPERATION_TIMEDOUT:
        fault = "The receiver did not answer" if sent else "No connection could be made"
        return Unreachable(Reason.TIMED_OUT, f"{fault} in time.")
    if os_errno in _OUT_OF_RESOURCES:
        return _own_fault(os.strerror(os_errno))
    if code == pycurl.E_OUT_OF_MEMORY:
        return _own_fault("Out of memory")
    if code == pycurl.E_SSL_CACERT_BADFILE:
        return _own_fault("Its certificate authorities could not be read")
    if code == pycurl.E_COULDNT_RESOLVE_HOST:
        return Unreachable(Reason.HOST_NOT_FOUND, "The host cannot be looked up in DNS.")
    # Under TLS 1.3, a receiver's refusal of the handshake arrives as an alert on the first read.
    is_alert = code == pycurl.E_RECV_ERROR and " alert " in message
    if is_alert or code in (pycurl.E_SSL_CONNECT_ERROR, pycurl.E_PEER_FAILED_VERIFICATION):
        detail = message.encode("ascii", "replace").decode()
        return Unreachable(Reason.TLS_ERROR, f"No secure connection could be made: {detail}.")
    if code == pycurl.E_COULDNT_CONNECT:
        cause = f": {os.strerror(os_errno)}" if os_errno else ""
        return Unreachable(Reason.CONNECTION_FAILED, f"No connection could be made{cause}.")
    if _unreadable(code, message) or code == pycurl.E_UNSUPPORTED_PROTOCOL:
        return Unreachable(Reason.CONNECTION_FAILED, "The receiver's answer is not valid HTTP.")
    return Unreachable(Reason.CONNECTION_FAILED, "The connection ended before a full answer came.")


def _unreadable(code: int, message: str) -> bool:
    """Whether libcurl gave up on a response's headers as malformed or too long."""
    if code == pycurl.E_RECV_ERROR:
        return message.startswith("Too large response headers")
    return code in (_E_WEIRD_SERVER_REPLY, _E_TOO_LARGE, pycurl.E_BAD_CONTENT_ENCODING)


def _own_fault(cause: str) -> Unreachable:
    return Unreachable(
        Reason.CONNECTION_FAILED,
        f"Hookledger could not send because of a fault on its own machine: {cause}.",
    )
