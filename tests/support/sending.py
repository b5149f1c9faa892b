"""A real `Sender` whose only name server is one of the test's own."""

from contextlib import asynccontextmanager
from ipaddress import ip_network

from hookledger_common.urls import parse_target
from hookledger_dispatcher.sender import Sender
from tests.support.dns import DnsServer


class Sending:
    def __init__(self, sender, dns):
        self.sender = sender
        self.dns = dns

    async def post(self, url, headers=(), body=b"{}", *, timeout_s=10, **options):
        target = parse_target(url)
        return await self.sender.send(target, list(headers), body, timeout_s=timeout_s, **options)


@asynccontextmanager
async def sending(records=None, *, allow=("127.0.0.0/8",), ca_file=None):
    async with DnsServer(records) as dns:
        networks = [ip_network(network) for network in allow]
        sender = Sender(allow_network=networks, ca_file=ca_file, dns_servers=[dns.address])
        try:
            yield Sending(sender, dns)
        finally:
            await sender.aclose()
