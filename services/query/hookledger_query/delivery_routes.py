"""The routes that read the timeline."""

from collections import Counter, defaultdict
from dataclasses import replace
from typing import Self

from fastapi import APIRouter, Request, Response

from hookledger_common.api.models import Out
from hookledger_common.errors import NotFound
from hookledger_common.history import counting
from hookledger_common.history.history import History
from hookledger_common.history.paging import Page
from hookledger_common.history.rows import STATUSES
from hookledger_common.history.search import kind_of
from hookledger_common.history.tables import ATTEMPTS, DELIVERIES
from hookledger_common.runtime import Runtime
from hookledger_query.config_routes import caught_up
from hookledger_query.failures import Interval, IntervalOut, failures
from hookledger_query.filters import (
    KINDS,
    StatusFilter,
    TimelineFilters,
    only_app,
    resolve,
    views_for,
)
from hookledger_query.job_views import JobDetailOut, show_job, show_job_detail
from hookledger_query.listing import Listed, Shape, as_of
from hookledger_query.views import DeliveryDetailOut, DeliveryOut


class Counts(Out):
    total: int
    success: int
    failed: int
    pending: int

    @classmethod
    def of(cls, by_status: Counter[str]) -> Self:
        return cls(total=by_status.total(), **{each: by_status[each] for each in STATUSES})


class SummaryOut(Counts):
    by_kind: dict[str, Counts]
    failed_attempts: list[IntervalOut] | None
    """Only with `interval`."""


def router(runtime: Runtime, history: History) -> APIRouter:
    routes = APIRouter(prefix="/delivery", tags=["Deliveries"], dependencies=[caught_up(runtime)])
    config = runtime.config

    @routes.get("", response_model=Page[DeliveryOut])
    async def list_deliveries(
        request: Request, search: TimelineFilters, listing: Listed, status: StatusFilter = None
    ) -> Response:
        search = replace(search, statuses=[status] if status else None)
        search, freshness = await resolve(search, config, history, only_app(request))
        show = views_for(request, config).delivery
        shape = Shape.of(DeliveryOut, lambda row: show_job(row) if "job" in row else show(row))
        return await listing.answer(history, DELIVERIES, search, shape, freshness)

    @routes.get("/summary")
    async def summarise_deliveries(
        request: Request, search: TimelineFilters, response: Response, interval: Interval = None
    ) -> SummaryOut:
        """Obeys the timeline's filters, but for `status` and `kind`, by which it counts."""
        search = replace(search, kind=None)
        search, freshness = await resolve(search, config, history, only_app(request))
        response.headers.update(as_of(freshness))
        counts = await counting.count(
            history, DELIVERIES, search, lambda labels: (kind_of(labels, config), labels["status"])
        )
        by_kind: defaultdict[str | None, Counter[str]] = defaultdict(Counter)
        for (kind, status), count in counts.items():
            by_kind[kind][status] = count
        overall = Counts.of(sum(by_kind.values(), Counter[str]()))
        return SummaryOut(
            **dict(overall),
            by_kind={k: Counts.of(by_kind[k]) for k in KINDS},
            failed_attempts=await failures(history, search, interval) if interval else None,
        )

    @routes.get("/{delivery}")
    async def get_delivery(
        delivery: str, request: Request, response: Response
    ) -> DeliveryDetailOut | JobDetailOut:
        only, views = only_app(request), views_for(request, config)
        freshness = await history.model.settle(only)
        response.headers.update(as_of(freshness))
        row = (await history.by_id(DELIVERIES, [delivery])).get(delivery)
        if not row or only not in (None, row["app"]):
            freshness.require()
            raise NotFound(f"No delivery has the id {delivery[:256]!r}.")
        if "job" in row:
            return show_job_detail(row)
        shown = views.delivery(row)
        attempts = await history.by_id(ATTEMPTS, row.get("attempts", ()))
        in_order = [views.attempt(attempts[id_]) for id_ in sorted(attempts)]
        return DeliveryDetailOut(**dict(shown), attempts=in_order)

    return routes
