"""A typed client for the Hookledger API."""

from hookledger.client import Hookledger
from hookledger.errors import HookledgerError
from hookledger.models import (
    App,
    Attempt,
    BatchResult,
    Bundle,
    Channel,
    Connection,
    Connections,
    Counts,
    Delivery,
    DeliveryDetail,
    Endpoint,
    EventType,
    Headers,
    Health,
    Message,
    Policy,
    Summary,
)

__all__ = [
    "App",
    "Attempt",
    "BatchResult",
    "Bundle",
    "Channel",
    "Connection",
    "Connections",
    "Counts",
    "Delivery",
    "DeliveryDetail",
    "Endpoint",
    "EventType",
    "Headers",
    "Health",
    "Hookledger",
    "HookledgerError",
    "Message",
    "Policy",
    "Summary",
]
