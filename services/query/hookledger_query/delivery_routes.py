"""The routes that read the timeline."""

from typing import Annotated, Any

from fastapi import APIRouter, Depends, Response

from hookledger_common.api.models import Out
from hookledger_common.errors import NotFound
from hookledger_common.runtime import Runtime
from hookledger_query.config_routes import caught_up
from hookledger_query.history import History, Selection, as_of
from hookledger_query.paging import Page, Paged
from hookledger_query.views import DeliveryDetailOut, DeliveryOut, DeliveryStatus, Views


class Counts(Out):
    total: int
    success: int
    failed: int
    pending: int


class SummaryOut(Counts):
    by_kind: dict[str, Counts]


def router(runtime: Runtime, history: History) -> APIRouter:
    routes = APIRouter(prefix="/delivery", tags=["Deliveries"], dependencies=[caught_up(runtime)])
    config, views = runtime.config, Views(runtime.config)

    async def select(
        response: Response,
        app: str | None = None,
        endpoint: str | None = None,
        msg: str | None = None,
    ) -> Selection:
        """With `app`, an endpoint's uid and a message's eventId work too."""
        app_id = config.app(app).id if app else None
        if endpoint:
            known = config.endpoints.get(endpoint)
            app_id = app_id or (known.app if known else "")
            endpoint = config.endpoint(app_id, endpoint).id
        response.headers.update(as_of(await history.model.settle(app_id)))
        if msg and app_id:
            msg = (await history.message(app_id, msg)).id
        return Selection(app_id, endpoint, msg)

    @routes.get("", response_model=Page[DeliveryOut])
    async def list_deliveries(
        selection: Annotated[Selection, Depends(select)],
        paging: Paged,
        status: DeliveryStatus | None = None,
    ) -> Any:
        paging.expect("dlv")
        rows = await history.deliveries(selection, status, paging)
        return paging.page_of_rows(rows, views.delivery)

    @routes.get("/summary")
    async def summarise_deliveries(selection: Annotated[Selection, Depends(select)]) -> SummaryOut:
        counts = await history.counts(selection)
        counts["total"] = sum(counts.values())
        return SummaryOut(**counts, by_kind={"webhook": Counts(**counts)})

    @routes.get("/{delivery}")
    async def get_delivery(delivery: str, response: Response) -> DeliveryDetailOut:
        freshness = await history.model.settle(None)
        response.headers.update(as_of(freshness))
        row = await history.delivery(delivery)
        attempts = await history.attempts(sorted(row.get("attempts", ())) if row else [])
        if not (row and row["endpoint"] in config.endpoints):
            freshness.require()
            raise NotFound(f"No delivery has the id {delivery[:256]!r}.")
        shown = [views.attempt(attempt) for attempt in attempts]
        return DeliveryDetailOut(**dict(views.delivery(row)), attempts=shown)

    return routes
