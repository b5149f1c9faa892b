"""Failed attempts by reason, hour by hour or day by day."""

from dataclasses import replace
from datetime import datetime
from operator import itemgetter
from typing import Annotated

from fastapi import Query

from hookledger_common.api.models import Out
from hookledger_common.clock import DAY_MS, now_ms, to_datetime
from hookledger_common.errors import Invalid
from hookledger_common.history.counting import count_in
from hookledger_common.history.history import History
from hookledger_common.history.rows import FAILED, RETRYING
from hookledger_common.history.search import Period, Search
from hookledger_common.history.tables import ATTEMPTS
from hookledger_common.reasons import Reason
from hookledger_query.filters import listed, one_of

_SPANS_MS = {"hour": 3_600_000, "day": DAY_MS}
_USUAL_COUNTS = {"hour": 24, "day": 14}
_MOST_INTERVALS = 1000

Interval = Annotated[
    str | None,
    one_of(_SPANS_MS),
    listed(_SPANS_MS),
    Query(description="Adds `failedAttempts`: counts by reason for each UTC hour or day."),
]


class IntervalOut(Out):
    start: datetime
    total: int
    by_reason: dict[Reason, int]


async def failures(history: History, search: Search, interval: str) -> list[IntervalOut]:
    """Oldest first, by when each attempt began, with the intervals in which nothing failed."""
    periods = _intervals(search.period, interval)
    search = replace(search, statuses=(RETRYING, FAILED))
    counts = await count_in(history, ATTEMPTS, search, itemgetter("reason"), periods)
    return [
        IntervalOut(start=to_datetime(period.start_ms), total=each.total(), by_reason=each)
        for period, each in zip(periods, counts, strict=True)
    ]


def _intervals(period: Period, interval: str) -> list[Period]:
    """None lies in the future."""
    span_ms = _SPANS_MS[interval]
    end = min(period.end_ms - 1, now_ms()) // span_ms + 1
    first = period.start_ms // span_ms if period.start_ms else end - _USUAL_COUNTS[interval]
    if end - first > _MOST_INTERVALS:
        raise Invalid(f"Ask for at most {_MOST_INTERVALS} {interval}s at once.", "query", "since")
    return [Period(n * span_ms, (n + 1) * span_ms) for n in range(max(first, 0), end)]
