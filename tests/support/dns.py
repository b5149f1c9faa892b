"""A name server on loopback that answers from a table, and never asks another."""

import asyncio

import dns.message
import dns.rcode
import dns.rdatatype
import dns.rrset


class DnsServer(asyncio.DatagramProtocol):
    """`records` maps a name to its addresses. Names in `hanging` get no reply; others do not exist.

    `address` is the value for `dns_servers`. `queries` lists each `(name, type)` asked.
    """

    def __init__(self, records=None, *, ttl_s=0):
        self.records: dict[str, list[str]] = records or {}
        self.hanging: set[str] = set()
        self.queries: list[tuple[str, str]] = []
        self.ttl_s = ttl_s

    async def __aenter__(self):
        self._closed = asyncio.Event()
        self._transport, _ = await asyncio.get_running_loop().create_datagram_endpoint(
            lambda: self, local_addr=("127.0.0.1", 0)
        )
        self.address = f"127.0.0.1:{self._transport.get_extra_info('sockname')[1]}"
        return self

    async def __aexit__(self, *exc_info):
        self._transport.close()
        await self._closed.wait()

    def connection_lost(self, error):
        self._closed.set()

    def datagram_received(self, data, sender):
        query = dns.message.from_wire(data)
        question = query.question[0]
        name = question.name.to_text(omit_final_dot=True).lower()
        kind = dns.rdatatype.to_text(question.rdtype)
        self.queries.append((name, kind))
        if name in self.hanging:
            return
        response = dns.message.make_response(query, recursion_available=True)
        if name not in self.records:
            response.set_rcode(dns.rcode.NXDOMAIN)
        elif found := [a for a in self.records[name] if kind == ("AAAA" if ":" in a else "A")]:
            response.answer.append(
                dns.rrset.from_text_list(question.name, self.ttl_s, "IN", kind, found)
            )
        self._transport.sendto(response.to_wire(want_shuffle=False), sender)
