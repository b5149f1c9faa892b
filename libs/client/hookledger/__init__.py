"""A typed client for the Hookledger API."""

from hookledger.client import Hookledger
from hookledger.errors import HookledgerError
from hookledger.models import (
    App,
    Attempt,
    BatchResult,
    Counts,
    Delivery,
    DeliveryDetail,
    Endpoint,
    Health,
    Message,
    Policy,
    Summary,
)

__all__ = [
    "App",
    "Attempt",
    "BatchResult",
    "Counts",
    "Delivery",
    "DeliveryDetail",
    "Endpoint",
    "Health",
    "Hookledger",
    "HookledgerError",
    "Message",
    "Policy",
    "Summary",
]
