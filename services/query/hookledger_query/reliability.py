"""How each endpoint of an app has done over the last day."""

import asyncio
import math
from collections import Counter
from datetime import datetime
from operator import itemgetter
from typing import Literal

from hookledger_common.api.models import Out, name_of
from hookledger_common.clock import DAY_MS, now_ms, to_datetime
from hookledger_common.history.counting import count, durations
from hookledger_common.history.finder import Wanted
from hookledger_common.history.history import History
from hookledger_common.history.paging import Paging
from hookledger_common.history.rows import FAILED, PENDING, SUCCESS
from hookledger_common.history.search import Period, Search
from hookledger_common.history.tables import ATTEMPTS, BY_ENDPOINT, DELIVERIES
from hookledger_common.ids import time_of

Badge = Literal["green", "amber", "red", "idle"]


class ReliabilityOut(Out):
    endpoint_id: str
    endpoint_name: str
    success: int
    failed: int
    pending: int
    success_rate: float | None
    """From 0 to 1, of the deliveries that have ended. Null if none has."""
    badge: Badge
    attempts: int
    p95_ms: int | None
    """Rounded up by at most an eighth."""
    oldest_pending_at: datetime | None
    """Over all time."""


def badge_for(success: int, failed: int) -> Badge:
    if not (ended := success + failed):
        return "idle"
    return "green" if success * 100 >= ended * 99 else "amber" if success >= failed * 9 else "red"


def p95(counts: Counter[int]) -> int | None:
    """By nearest rank."""
    rank = math.ceil(counts.total() * 95 / 100)
    for value in sorted(counts):
        if (rank := rank - counts[value]) <= 0:
            return value
    return None


async def reliability(history: History, app: str) -> list[ReliabilityOut]:
    search = Search(app, period=Period(now_ms() - DAY_MS), without_jobs=True)
    deliveries, attempts, timings, oldest = await asyncio.gather(
        count(history, DELIVERIES, search, itemgetter("endpoint", "status")),
        count(history, ATTEMPTS, search, itemgetter("endpoint")),
        durations(history, app, search.period),
        _oldest_pending(history, app),
    )
    figures = []
    for id_, endpoint in history.config.endpoints_of(app).items():
        success, failed = deliveries[id_, SUCCESS], deliveries[id_, FAILED]
        figures.append(
            ReliabilityOut(
                endpoint_id=id_,
                endpoint_name=name_of(endpoint),
                success=success,
                failed=failed,
                pending=deliveries[id_, PENDING],
                success_rate=success / (success + failed) if success + failed else None,
                badge=badge_for(success, failed),
                attempts=attempts[id_],
                p95_ms=p95(timings.get(id_, Counter())),
                oldest_pending_at=oldest.get(id_),
            )
        )
    return figures


async def _oldest_pending(history: History, app: str) -> dict[str, datetime]:
    query = {"endpoint": {"$in": list(history.config.endpoints_of(app))}, "status": PENDING}
    first = Paging(1, None, descending=False, backwards=False)
    wanted = (
        Wanted(bool, where={"endpoint": id_, "status": PENDING}, index=BY_ENDPOINT)
        for id_ in await history.model.deliveries.distinct("endpoint", query)
    )
    pages = await asyncio.gather(*(history.first(DELIVERIES, each, first) for each in wanted))
    return {rows[0]["endpoint"]: to_datetime(time_of(rows[0]["_id"])) for rows in pages if rows}
