"""Sends one POST and says how it ended. No other module knows of libcurl."""

import asyncio
import os
import socket
import ssl
from collections.abc import Iterable
from ipaddress import IPv4Network, IPv6Network
from pathlib import Path
from time import monotonic
from typing import Any

import certifi
import pycurl  # type: ignore[import-untyped]

from hookledger_common.reasons import Reason
from hookledger_common.urls import Target
from hookledger_dispatcher.exchange import Exchange, StaleConnection, Unreachable
from hookledger_dispatcher.guard import Guard
from hookledger_dispatcher.header_lines import header_lines
from hookledger_dispatcher.resolver import BLOCKED, Resolver
from hookledger_dispatcher.response import ResponseReader

_MAX_CONNECTIONS = 8192
_MAX_IDLE_HANDLES = 2048

_OPTIONS: dict[int, Any] = {
    pycurl.HTTP_VERSION: pycurl.CURL_HTTP_VERSION_1_1,
    pycurl.PROTOCOLS: pycurl.PROTO_HTTP | pycurl.PROTO_HTTPS,
    pycurl.PROXY: "",
    pycurl.NOSIGNAL: 1,
    pycurl.UPLOAD_BUFFERSIZE: 16 * 1024,
}


class Sender:
    """Make it, use it and close it on one running event loop."""

    def __init__(
        self,
        *,
        allow_network: Iterable[IPv4Network | IPv6Network],
        ca_file: Path | None,
        dns_servers: list[str],
    ) -> None:
        self._ca_file = str(ca_file or ssl.get_default_verify_paths().cafile or certifi.where())
        self._guard = Guard(allow_network)
        self._resolver = Resolver(self._guard, dns_servers)
        self._idle: list[_Handle] = []
        self._multi = pycurl.AsyncCurlMulti()
        self._multi.setopt(pycurl.M_MAXCONNECTS, _MAX_CONNECTIONS)

    async def send(
        self,
        target: Target,
        headers: list[bytes],
        body: bytes,
        *,
        timeout_s: float,
        fresh_connection: bool = False,
    ) -> Exchange:
        lines = header_lines(headers, target.credentials)
        verdict = self._resolver.cached(target.host)
        if verdict is None:
            started = monotonic()
            try:
                verdict = await asyncio.wait_for(self._resolver.resolve(target.host), timeout_s)
            except TimeoutError:
                return Unreachable(Reason.TIMED_OUT, "Time ran out while looking up the host.")
            timeout_s -= monotonic() - started
        if isinstance(verdict, Unreachable):
            return verdict
        handle = self._idle.pop() if self._idle else _Handle(self._guard, self._ca_file)
        handle.prepare(target, verdict, lines, body, fresh_connection)
        code = 0
        try:
            async with asyncio.timeout(timeout_s):
                await self._multi.add_handle(handle.curl)
        except TimeoutError:
            code = pycurl.E_OPERATION_TIMEDOUT
        except pycurl.error as error:
            code = error.args[0]
        exchange = handle.finish(code)
        if len(self._idle) < _MAX_IDLE_HANDLES:
            self._idle.append(handle)
        return exchange

    async def aclose(self) -> None:
        await self._multi.aclose()
        await self._resolver.aclose()
        self._idle.clear()


class _LentSocket(socket.socket):
    """pycurl duplicates the descriptor and then drops this object without closing it."""

    def __del__(self) -> None:
        self.close()


class _Handle:
    def __init__(self, guard: Guard, ca_file: str) -> None:
        self._guard = guard
        self._response = ResponseReader()
        self._sent = False
        self._stopped: Exchange | None = None
        self.curl = pycurl.Curl()
        for option, value in _OPTIONS.items():
            self.curl.setopt(option, value)
        self.curl.setopt(pycurl.CAINFO, ca_file)
        self.curl.unsetopt(pycurl.CAPATH)
        self.curl.setopt(pycurl.OPENSOCKETFUNCTION, self._open_socket)
        self.curl.setopt(pycurl.PREREQFUNCTION, self._before_request)
        self.curl.setopt(pycurl.HEADERFUNCTION, self._response.on_header)
        self.curl.setopt(pycurl.WRITEFUNCTION, self._response.on_body)

    def prepare(
        self,
        target: Target,
        addresses: tuple[str, ...],
        lines: list[bytes],
        body: bytes,
        fresh: bool,
    ) -> None:
        setopt = self.curl.setopt
        host = f"[{target.host}]" if ":" in target.host else target.host
        setopt(pycurl.URL, f"{target.scheme}://{host}:{target.port}/")
        setopt(pycurl.RESOLVE, [f"+{host}:{target.port}:{','.join(addresses)}"])
        setopt(pycurl.REQUEST_TARGET, target.request_target)
        setopt(pycurl.HTTPHEADER, lines)
        setopt(pycurl.POSTFIELDS, body)
        setopt(pycurl.FRESH_CONNECT, fresh)
        self._sent = False
        self._stopped = None
        self._response.reset()

    def finish(self, code: int) -> Exchange:
        if self._response.headers_ended:
            return self._response.answer(self.curl.getinfo(pycurl.RESPONSE_CODE))
        if self._stopped is not None:
            return self._stopped
        if code == pycurl.E_OPERATION_TIMEDOUT:
            return Unreachable(Reason.TIMED_OUT, "The receiver did not answer in time.")
        if code in (pycurl.E_SSL_CONNECT_ERROR, pycurl.E_PEER_FAILED_VERIFICATION):
            return Unreachable(Reason.TLS_ERROR, "No secure connection could be made.")
        return Unreachable(Reason.CONNECTION_FAILED, "The connection failed.")

    def _open_socket(self, purpose: int, address: Any) -> Any:
        if not self._guard.allows(address.addr[0]):
            self._stopped = BLOCKED
            return pycurl.SOCKET_BAD
        try:
            return _LentSocket(address.family, address.socktype, address.protocol)
        except OSError as error:
            self._stopped = Unreachable(Reason.CONNECTION_FAILED, os.strerror(error.errno or 0))
            return pycurl.SOCKET_BAD

    def _before_request(self, *connection: object) -> Any:
        if self._sent:
            self._stopped = StaleConnection()
            return pycurl.PREREQFUNC_ABORT
        self._sent = True
        return pycurl.PREREQFUNC_OK
