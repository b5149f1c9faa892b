"""Publishes a varied history, and keeps the means to count any part of it."""

import random
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from itertools import pairwise
from typing import Any, NamedTuple

from benchmarks.bench import Bench
from benchmarks.payloads import Payloads
from benchmarks.waiting import VoidRun, reach
from hookledger_common.clock import to_datetime
from hookledger_common.ids import time_of

_TYPES = ("order.created", "order.paid", "user.created", "invoice.sent")
_CHANNELS = ("news", "shop", "billing")
_RARE_EVERY = 5000
_BATCH = 100
# Each app's endpoints: their settings, and how a delivery to each ends. The receiver answers 200.
_ENDPOINTS: tuple[tuple[dict[str, Any], str, str | None], ...] = (
    ({}, "success", None),
    ({"event_types": ["order.*"]}, "success", None),
    ({"event_types": ["user.*"], "expected_status": [204]}, "failed", "unexpected_status"),
    ({"event_types": ["invoice.*"], "paused": True}, "pending", None),
)


class Labels(NamedTuple):
    app: str
    endpoint: str
    event_type: str
    channel: str
    context: str
    status: str
    reason: str | None


@dataclass
class Load:
    bench: Bench
    endpoints: dict[str, list[str]] = field(default_factory=dict)
    """By app."""
    batches: list[tuple[datetime, datetime, Counter[Labels]]] = field(default_factory=list)
    """When each one's first and last messages were accepted, and its deliveries."""
    last_message: tuple[str, str] = ("", "")
    """Its app and its id."""
    deliveries: int = 0
    _messages: int = 0
    _chance: random.Random = field(default_factory=lambda: random.Random(1))

    async def prepare(self, url: str) -> None:
        server, shared = self.bench.server, {"policy": "none", "contexts": ["default", "staging"]}
        for _ in range(self.bench.sizes.apps):
            app = await server.create_app()
            self.endpoints[app] = [
                (await server.client.create_endpoint(app, url, **shared, **own)).id
                for own, _, _ in _ENDPOINTS
            ]

    async def grow_to(self, deliveries: int) -> None:
        """Returns once they are all on record. It may pass that number by a batch."""
        payloads = Payloads(self.bench.sizes.payload_bytes)
        # One batch at a time, so that no two overlap and a range of time can fall between them.
        while self.deliveries < deliveries:
            await self._publish(self._chance.choice(list(self.endpoints)), payloads)
        expected = self.count({})
        ended = expected["success"] + expected["failed"]

        async def on_record() -> int:
            summary = await self.bench.server.client.summary()
            return summary.success + summary.failed

        await reach(ended, on_record, "deliveries ended", self.bench.sizes.patience_seconds)

    def count(self, filters: Mapping[str, Any]) -> Counter[str]:
        """By status. A range of time must not cut through a batch."""
        counts = Counter[str]()
        exact = [name for name in filters if name in Labels._fields and name != "event_type"]
        merged = Counter[Labels]()
        for first, last, batch in self.batches:
            if filters.get("since", first) <= first and last <= filters.get("until", last):
                merged.update(batch)
        for labels, count in merged.items():
            if filters.get("event_type", "") in labels.event_type and all(
                getattr(labels, name) == filters[name] for name in exact
            ):
                counts[labels.status] += count
        return counts if filters.get("kind", "webhook") == "webhook" else Counter()

    def moment(self, share: float) -> tuple[datetime, datetime]:
        """The end of one batch and the later start of the next, about that far into the load."""
        pairs = list(pairwise(self.batches))
        gaps = [(one[1], other[0]) for one, other in pairs if one[1] < other[0]]
        if not gaps:
            raise VoidRun("the history is too small to have a range of time")
        return gaps[int(share * len(gaps))]

    async def _publish(self, app: str, payloads: Payloads) -> None:
        messages = [self._message(payloads) for _ in range(_BATCH)]
        made = Counter(labels for message in messages for labels in self._made_by(app, message))
        self.deliveries += made.total()
        results = await self.bench.server.client.publish_batch(app, messages)
        if refused := next((result for result in results if not result.id), None):
            raise VoidRun(f"a message was refused: {refused.code}")
        first, last = (to_datetime(time_of(str(results[index].id))) for index in (0, -1))
        self.batches.append((first, last, made))
        self.last_message = app, str(results[-1].id)

    def _message(self, payloads: Payloads) -> dict[str, Any]:
        chance, rare = self._chance, self._messages % _RARE_EVERY == 0
        self._messages += 1
        return {
            "event_type": "rare.event" if rare else chance.choice(_TYPES),
            "channels": ["rare" if rare else chance.choice(_CHANNELS)],
            "context": "staging" if chance.random() < 0.05 else "default",
            "payload": payloads.numbered(self._messages),
            **({"tags": ["rare"]} if rare else {}),
        }

    def _made_by(self, app: str, message: dict[str, Any]) -> Iterator[Labels]:
        event_type, (channel,) = message["event_type"], message["channels"]
        for endpoint, (own, status, reason) in zip(self.endpoints[app], _ENDPOINTS, strict=True):
            if event_type.startswith(own.get("event_types", ["*"])[0][:-1]):
                yield Labels(app, endpoint, event_type, channel, message["context"], status, reason)
