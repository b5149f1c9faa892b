"""Reads the stored facts that the API does not show."""

import msgspec

from hookledger_common.events import AttemptEvent, DeliveryEvent, MessageAccepted
from tests.support.kafka import records

_EVENTS = {"deliveries": list[DeliveryEvent], "attempts": list[AttemptEvent]}


async def events(cluster, topic):
    values = await records(cluster, topic)
    return [e for value in values for e in msgspec.msgpack.decode(value, type=_EVENTS[topic])]


async def accepted(cluster, app):
    """The app's messages, oldest first."""
    found = await events(cluster, "deliveries")
    return [each for each in found if isinstance(each, MessageAccepted) and each.app == app]
