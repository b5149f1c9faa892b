"""Verdicts only: nothing here opens a socket."""

from ipaddress import IPv6Address, ip_network

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hookledger_dispatcher.guard import Guard

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=100)
DEFAULT = Guard([])

NOT_PUBLIC = """
    0.0.0.0 0.1.2.3 10.0.0.1 100.64.0.1 100.127.255.255 127.0.0.1 169.254.0.1 172.16.0.1
    172.31.255.255 192.0.0.9 192.0.2.1 192.88.99.1 192.168.1.1 198.19.0.1 198.51.100.1 203.0.113.1
    224.0.0.1 239.255.255.255 240.0.0.1 255.255.255.255
    :: ::1 ::10.0.0.1 ::8.8.8.8 ::ffff:10.0.0.1 ::ffff:0:a00:1 64:ff9b::a00:1 64:ff9b:1::1 100::1
    2001::1 2001:db8::1 2002:a00:1::1 3fff::1 fc00::1 fd00::1 fe80::1 fe80::1%eth0 fec0::1 ff0e::1
"""
PUBLIC = """
    1.1.1.1 9.255.255.255 11.0.0.0 100.63.255.255 100.128.0.0 172.15.255.255 172.32.0.0
    223.255.255.255 2606:4700::1111 2001:4860::1 ::ffff:8.8.8.8 64:ff9b::808:808 2002:808:808::1
"""


@pytest.mark.parametrize("address", NOT_PUBLIC.split())
def test_address_that_is_not_public_is_refused(address):
    assert not DEFAULT.allows(address)


@pytest.mark.parametrize("address", PUBLIC.split())
def test_public_address_is_allowed(address):
    assert DEFAULT.allows(address)


@pytest.mark.parametrize("text", ["", "example.com", "134744072", "8.8", "010.8.8.8"])
def test_anything_but_a_plain_address_is_refused(text):
    assert not DEFAULT.allows(text)


def test_allow_list_opens_its_networks_and_no_others():
    guard = Guard([ip_network("10.1.0.0/16"), ip_network("fd00::/8")])
    assert all(map(guard.allows, ["10.1.2.3", "::ffff:10.1.2.3", "fd00::1", "1.1.1.1"]))
    assert not any(map(guard.allows, ["10.2.0.1", "127.0.0.1", "fc00::1", "64:ff9b::a01:203"]))


@seeded
@given(st.ip_addresses(v=4))
def test_wrapping_an_address_in_ipv6_does_not_change_the_verdict(address):
    six_to_four = IPv6Address(0x2002 << 112 | int(address) << 80 | 1)
    for wrapped in (f"::ffff:{address}", f"64:ff9b::{address}", str(six_to_four)):
        assert DEFAULT.allows(wrapped) == DEFAULT.allows(str(address))


@seeded
@given(st.ip_addresses(v=4))
def test_guard_is_no_laxer_than_the_standard_library(address):
    assert not DEFAULT.allows(str(address)) or (address.is_global and not address.is_multicast)
