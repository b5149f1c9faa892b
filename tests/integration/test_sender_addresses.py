"""DNS and the address guard. Every address that a sender is given here is on loopback."""

import asyncio
import socket
from contextlib import ExitStack, aclosing
from ipaddress import ip_network

import pytest

from hookledger_common.reasons import Reason
from hookledger_common.settings import StartupError
from hookledger_dispatcher.exchange import Answered
from hookledger_dispatcher.guard import Guard
from hookledger_dispatcher.resolver import BLOCKED, Resolver
from tests.support.dns import DnsServer
from tests.support.receiver import Receiver
from tests.support.sending import sending

RECORDS = {name: ["127.0.0.1"] for name in ("hook.test", "xn--fa-hia.test", "-odd_one.test")}


@pytest.mark.parametrize(
    ("host", "header"),
    [
        ("hook.test", "hook.test"),
        ("hook.test.", "hook.test."),
        ("faß.test", "xn--fa-hia.test"),
        ("-odd_one.test", "-odd_one.test"),
        ("localhost", "localhost"),
        ("127.1", "127.0.0.1"),
    ],
)
async def test_host_is_resolved_and_named_to_the_receiver(host, header):
    async with Receiver() as receiver, sending(RECORDS) as s:
        await s.post(receiver.url(host=host))
    assert [r.headers["host"] for r in receiver.requests] == [f"{header}:{receiver.port}"]


async def test_ipv6_receiver_is_reached_by_address_and_by_name():
    with socket.socket(socket.AF_INET6) as probe:
        try:
            probe.bind(("::1", 0))
        except OSError:
            pytest.skip("This machine has no IPv6 loopback.")
    async with Receiver(host="::1") as receiver, sending({"v6.test": ["::1"]}, allow=["::1"]) as s:
        for host in (None, "v6.test"):
            assert (await s.post(receiver.url(host=host))).status == 200
    async with Receiver() as receiver, sending() as s:
        assert (await s.post(receiver.url(host="[::ffff:127.0.0.1]"))).status == 200


async def test_unknown_name_is_not_found_and_the_error_holds_no_secret():
    async with sending({"empty.test": []}) as s:
        for host in ("missing.test", "empty.test"):
            result = await s.post(f"http://u:s3cret@{host}/?token=s3cret")
            assert result.reason == Reason.HOST_NOT_FOUND
            assert "s3cret" not in result.error


async def test_next_address_is_used_when_the_first_refuses():
    async with Receiver() as receiver, sending({"two.test": ["127.0.0.2", "127.0.0.1"]}) as s:
        assert (await s.post(receiver.url(host="two.test"))).status == 200


async def test_next_address_is_used_when_the_first_is_silent():
    async with Receiver() as receiver, sending({"two.test": ["127.0.0.2", "127.0.0.1"]}) as s:
        with ExitStack() as stack:
            # A listener whose queue is full ignores further attempts to connect.
            silent, filler = (stack.enter_context(socket.socket()) for _ in range(2))
            silent.bind(("127.0.0.2", receiver.port))
            silent.listen(0)
            filler.connect(silent.getsockname())
            assert (await s.post(receiver.url(host="two.test"))).status == 200


async def test_names_that_hang_time_out_and_delay_no_other():
    async with Receiver() as receiver, sending(RECORDS) as s:
        s.dns.hanging = {f"hang{n}.test" for n in range(30)}
        stuck = [asyncio.create_task(s.post(f"http://{name}/")) for name in s.dns.hanging]
        impatient = await s.post("http://hang0.test/?token=s3cret", timeout_s=0.1)
        assert impatient.reason == Reason.TIMED_OUT
        assert "s3cret" not in impatient.error
        assert (await s.post(receiver.url(host="hook.test"))).status == 200
        assert not any(task.done() for task in stuck)
    await asyncio.wait(stuck)


async def test_sends_to_one_name_share_one_look_up():
    async with Receiver() as receiver, sending(RECORDS) as s:
        s.dns.ttl_s = 60
        for _ in range(2):
            await asyncio.gather(*(s.post(receiver.url(host="hook.test")) for _ in range(20)))
    assert len(receiver.requests) == 40
    assert s.dns.queries.count(("hook.test", "A")) == 1


@pytest.mark.parametrize(
    "host",
    ["127.0.0.1", "2130706433", "127.1", "0x7f.1", "0177.0.0.1", "[::ffff:127.0.0.1]", "localhost"],
)
async def test_loopback_is_blocked_in_any_spelling_without_naming_the_address(host):
    async with Receiver() as receiver, sending(allow=[]) as s:
        result = await s.post(receiver.url(host=host))
    assert (result.reason, receiver.connections_accepted) == (Reason.BLOCKED_ADDRESS, 0)
    assert "127" not in result.error


async def test_only_the_allowed_addresses_of_a_name_are_dialled():
    records = {"mixed.test": ["127.0.0.2", "127.0.0.1"]}
    async with (
        Receiver() as allowed,
        Receiver(host="127.0.0.2", port=allowed.port) as blocked,
        sending(records, allow=["127.0.0.1"]) as s,
    ):
        await s.post(allowed.url(host="mixed.test"))
    assert (len(allowed.requests), blocked.connections_accepted) == (1, 0)


async def test_name_that_turns_private_is_blocked_despite_its_pooled_connection():
    async with (
        Receiver() as allowed,
        Receiver(host="127.0.0.2", port=allowed.port) as blocked,
        sending({"turn.test": ["127.0.0.1"]}, allow=["127.0.0.1"]) as s,
    ):
        url = allowed.url(host="turn.test")
        result = await s.post(url)
        s.dns.records["turn.test"] = ["127.0.0.2"]
        async with asyncio.timeout(5):
            while isinstance(result, Answered):
                await asyncio.sleep(0.05)
                result = await s.post(url)
        assert len(allowed.open_connections) == 1
    assert (result, blocked.connections_accepted) == (BLOCKED, 0)


async def test_address_is_judged_again_as_it_is_dialled():
    async with Receiver() as receiver, sending(allow=[]) as s:
        # Disarms the first check.
        s.sender._resolver._guard = Guard([ip_network("127.0.0.1")])
        result = await s.post(receiver.url())
    assert (result, receiver.connections_accepted) == (BLOCKED, 0)


async def test_hosts_that_share_a_port_each_reach_their_own_address():
    records = {"one.test": ["127.0.0.1"], "two.test": ["127.0.0.2"]}
    async with (
        Receiver() as one,
        Receiver(host="127.0.0.2", port=one.port) as two,
        sending(records) as s,
    ):
        urls = [one.url(f"/{name}", host=name) for name in records] * 4
        # Over the rounds, some handles keep their host and others change it.
        for order in (urls, sorted(urls), urls, urls):
            await asyncio.gather(*(s.post(url, fresh_connection=True) for url in order))
    assert [request.target for request in one.requests] == [b"/one.test"] * 16
    assert [request.target for request in two.requests] == [b"/two.test"] * 16


@pytest.mark.parametrize(
    ("addresses", "verdict"),
    [(["93.184.216.34", "fe80::1"], ("93.184.216.34",)), (["10.0.0.1", "fe80::1"], BLOCKED)],
)
async def test_public_address_beside_a_private_one_is_allowed(addresses, verdict):
    async with (
        DnsServer({"both.test": addresses}) as dns,
        aclosing(Resolver(Guard([]), [dns.address])) as resolver,
    ):
        assert await resolver.resolve("both.test") == verdict


async def test_bad_name_server_setting_stops_the_start():
    with pytest.raises(StartupError, match="HOOKLEDGER_DNS_SERVERS"):
        Resolver(Guard([]), ["not/an/address"])
