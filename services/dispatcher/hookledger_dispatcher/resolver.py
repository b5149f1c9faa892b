"""Turns a host into the addresses that the guard lets a delivery dial."""

import asyncio
import socket
from collections import OrderedDict
from ipaddress import ip_address
from time import monotonic

import aiodns
import pycares

from hookledger_common.reasons import Reason
from hookledger_common.settings import StartupError
from hookledger_dispatcher.exchange import Unreachable
from hookledger_dispatcher.guard import Guard

Verdict = tuple[str, ...] | Unreachable

_MAX_HOSTS = 20_000
# The floor also applies to failures and to /etc/hosts, which have no time to live.
_MIN_TTL_S = 1
_MAX_TTL_S = 60
# ARES_AI_NOSORT. To sort addresses, c-ares would connect a socket to each, blocked ones included.
_UNSORTED = 1 << 7

BLOCKED = Unreachable(
    Reason.BLOCKED_ADDRESS, "The URL leads to a private or reserved address, so nothing was sent."
)
_NO_SUCH_HOST = Unreachable(Reason.HOST_NOT_FOUND, "The host has no address in DNS.")


class Resolver:
    """Look-ups run side by side, one for each name, so a name that hangs delays no other."""

    def __init__(self, guard: Guard, dns_servers: list[str]) -> None:
        self._guard = guard
        self._verdicts: OrderedDict[str, tuple[float, Verdict]] = OrderedDict()
        self._lookups: dict[str, asyncio.Task[Verdict]] = {}
        try:
            self._dns = aiodns.DNSResolver(dns_servers, timeout=2, tries=3)
        except (pycares.AresError, UnicodeError):
            raise StartupError(
                "HOOKLEDGER_DNS_SERVERS must list IP addresses, each with an optional port."
            ) from None

    def cached(self, host: str) -> Verdict | None:
        """The verdict, if it takes no look-up. The guard never changes, so only DNS can age it."""
        entry = self._verdicts.get(host)
        if entry is not None and monotonic() < entry[0]:
            return entry[1]
        try:
            ip_address(host)
        except ValueError:
            return None
        return self._remember(host, self._judge([host]), _MAX_TTL_S)

    async def resolve(self, host: str) -> Verdict:
        """A caller that gives up leaves the look-up running for the others."""
        if (verdict := self.cached(host)) is not None:
            return verdict
        if host not in self._lookups:
            self._lookups[host] = asyncio.create_task(self._look_up(host))
        return await asyncio.shield(self._lookups[host])

    async def aclose(self) -> None:
        lookups = list(self._lookups.values())
        for lookup in lookups:
            lookup.cancel()
        await self._dns.close()
        await asyncio.gather(*lookups, return_exceptions=True)

    async def _look_up(self, host: str) -> Verdict:
        try:
            found = await self._dns.getaddrinfo(host, type=socket.SOCK_STREAM, flags=_UNSORTED)
        except aiodns.error.DNSError as error:
            return self._remember(host, _failure(*error.args), _MIN_TTL_S)
        finally:
            del self._lookups[host]
        verdict = self._judge([node.addr[0].decode() for node in found.nodes])
        return self._remember(host, verdict, min((node.ttl for node in found.nodes), default=0))

    def _judge(self, addresses: list[str]) -> Verdict:
        if not addresses:
            return _NO_SUCH_HOST
        return tuple(filter(self._guard.allows, addresses)) or BLOCKED

    def _remember(self, host: str, verdict: Verdict, ttl_s: float) -> Verdict:
        self._verdicts[host] = (monotonic() + min(max(ttl_s, _MIN_TTL_S), _MAX_TTL_S), verdict)
        self._verdicts.move_to_end(host)
        if len(self._verdicts) > _MAX_HOSTS:
            self._verdicts.popitem(last=False)
        return verdict


def _failure(code: int, message: str) -> Unreachable:
    if code in (aiodns.error.ARES_ENOTFOUND, aiodns.error.ARES_ENODATA):
        return _NO_SUCH_HOST
    return Unreachable(Reason.HOST_NOT_FOUND, f"Hookledger could not look up the host: {message}.")
