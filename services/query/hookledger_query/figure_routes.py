"""The routes that give figures on how endpoints are doing."""

from operator import itemgetter

from fastapi import APIRouter, Response

from hookledger_common.api.models import Out
from hookledger_common.history.counting import count
from hookledger_common.history.history import History
from hookledger_common.history.paging import Page
from hookledger_common.history.periods import SinceUntil
from hookledger_common.history.rows import FAILED, PENDING, SUCCESS
from hookledger_common.history.search import Search
from hookledger_common.history.tables import DELIVERIES
from hookledger_common.runtime import Runtime
from hookledger_query.config_routes import caught_up
from hookledger_query.filters import resolve
from hookledger_query.listing import as_of
from hookledger_query.reliability import ReliabilityOut, reliability


class EndpointStats(Out):
    success: int
    pending: int
    fail: int
    sending: int
    """Always 0: a delivery in flight is pending."""
    canceled: int
    """Always 0."""


def router(runtime: Runtime, history: History) -> APIRouter:
    routes = APIRouter(tags=["Figures"], dependencies=[caught_up(runtime)])
    config = runtime.config

    @routes.get("/app/{app}/endpoint/{endpoint}/stats")
    async def get_endpoint_stats(
        app: str, endpoint: str, period: SinceUntil, response: Response
    ) -> EndpointStats:
        """Counts deliveries, not attempts."""
        search, freshness = await resolve(Search(app, endpoint, period=period), config, history)
        response.headers.update(as_of(freshness))
        counts = await count(history, DELIVERIES, search, itemgetter("status"))
        success, pending, fail = (counts[status] for status in (SUCCESS, PENDING, FAILED))
        return EndpointStats(success=success, pending=pending, fail=fail, sending=0, canceled=0)

    @routes.get("/app/{app}/reliability", response_model=Page[ReliabilityOut])
    async def get_reliability(app: str, response: Response) -> object:
        """Over the last 24 hours, for every endpoint of the app, on one page."""
        app_id = config.app(app).id
        response.headers.update(as_of(await history.model.settle(app_id)))
        data = await reliability(history, app_id)
        return {"data": data, "iterator": None, "prevIterator": None, "done": True}

    return routes
