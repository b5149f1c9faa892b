"""Times every list and summary under every filter, and checks each answer."""

import statistics
import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from benchmarks.history_load import Load
from benchmarks.waiting import VoidRun

Filters = dict[str, Any]
_PAGE = 50
_TIMES = 5
_STATUSES = ("success", "failed", "pending")


@dataclass(frozen=True)
class Read:
    name: str
    route: str
    params: Filters
    expected: int | Counter[str]
    """How many rows match in all, or the counts by status."""


async def time_reads(load: Load) -> dict[str, tuple[float, float]]:
    """Milliseconds for each read: the first time, and the median of the next few."""
    http, timings = load.bench.server.client.http, {}
    for read in (*_timeline_reads(load), *_app_reads(load)):
        params = {
            k: v.isoformat() if isinstance(v, datetime) else v for k, v in read.params.items()
        }
        times = []
        for _ in range(1 + _TIMES):
            began = time.perf_counter()
            response = await http.get(read.route, params=params)
            times.append(1000 * (time.perf_counter() - began))
            if not response.is_success:
                raise VoidRun(f"{read.name} answered {response.status_code}")
            _check(read, response.json())
        timings[read.name] = times[0], statistics.median(times[1:])
    return timings


def _check(read: Read, body: Any) -> None:
    found: object
    if isinstance(read.expected, int):
        found = len(body["data"]), body["done"]
        right = found == (min(read.expected, _PAGE), read.expected <= _PAGE)
    else:
        rows = body.get("data", [body])
        found = Counter({s: sum(row.get(s, row.get("fail")) for row in rows) for s in _STATUSES})
        right = found == read.expected
        if hours := body.get("failedAttempts"):
            right &= sum(hour["total"] for hour in hours) == read.expected["failed"]
    if not right:
        raise VoidRun(f"{read.name} gave {found}, and {read.expected} were loaded")


def _filters(load: Load) -> dict[str, Filters]:
    app = load.last_message[0]
    during = {"since": load.moment(0.25)[1], "until": load.moment(0.75)[0]}
    values = {
        "status": _STATUSES,
        "kind": ("webhook", "slack"),
        "reason": ("unexpected_status", "tls_error"),
        "channel": ("news", "rare", "absent"),
        "context": ("default", "staging", "absent"),
        "event_type": ("created", "rare", "absent"),
    }
    return {
        "no filter": {},
        "app": {"app": app},
        "endpoint": {"endpoint": load.endpoints[app][0]},
        **{f"{name}={value}": {name: value} for name in values for value in values[name]},
        "since": {"since": during["since"]},
        "until": {"until": during["until"]},
        "range": during,
        "range, event type": during | {"event_type": "order"},
        "range, app, failed": during | {"app": app, "status": "failed"},
        "common values that never meet": {"event_type": "order", "reason": "unexpected_status"},
    }


def _timeline_reads(load: Load) -> Iterator[Read]:
    for name, filters in _filters(load).items():
        counts = load.count(filters)
        yield Read(f"deliveries: {name}", "/delivery", filters, counts.total())
        if not filters.keys() & {"status", "kind"}:
            yield Read(f"summary: {name}", "/delivery/summary", filters, counts)
        # An attempt begins some time after its message, so a range of time has no known count.
        if not filters.keys() & {"since", "until"}:
            outcome = {"success": "delivered", "pending": "retrying"}.get(filters.get("status", ""))
            params = filters | ({"status": outcome} if outcome else {})
            yield Read(
                f"attempts: {name}", "/attempt", params, counts["success"] + counts["failed"]
            )
    yield Read("summary: by the hour", "/delivery/summary", {"interval": "hour"}, load.count({}))


def _app_reads(load: Load) -> Iterator[Read]:
    """The app's first endpoint takes every message, and each succeeds there."""
    app, message = load.last_message
    endpoint, under = load.endpoints[app][0], f"/app/{app}"
    end, start = load.moment(0.5)
    cases: dict[str, tuple[Filters, Filters]] = {
        "no filter": ({}, {}),
        "before": ({"before": start}, {"until": end}),
        "after": ({"after": end}, {"since": start}),
        **{f"tag={v}": ({"tag": v}, {"channel": v}) for v in ("rare", "absent")},
        **{f"channel={v}": ({"channel": v}, {"channel": v}) for v in ("news", "rare", "absent")},
        **{
            f"event_types={v}": ({"event_types": v}, {"event_type": v})
            for v in ("order.paid", "rare.event", "absent")
        },
    }
    for name, (params, filters) in cases.items():
        total = load.count(filters | {"endpoint": endpoint}).total()
        yield Read(f"messages: {name}", f"{under}/msg", params, total)
        yield Read(
            f"endpoint's messages: {name}", f"{under}/endpoint/{endpoint}/msg", params, total
        )
        if name not in ("before", "after"):
            route = f"{under}/attempt/endpoint/{endpoint}"
            yield Read(f"endpoint's attempts: {name}", route, params, total)
    one = {"msg": message, "endpoint": endpoint}
    yield Read("deliveries: msg", "/delivery", one, 1)
    yield Read("attempts: msg", "/attempt", one, 1)
    yield Read("summary: msg", "/delivery/summary", one, Counter(success=1))
    stats = load.count({"endpoint": endpoint})
    yield Read("endpoint's stats", f"{under}/endpoint/{endpoint}/stats", {}, stats)
    yield Read("reliability", f"{under}/reliability", {}, load.count({"app": app}))
