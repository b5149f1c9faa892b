"""The routes that read the publish log."""

from dataclasses import replace
from functools import partial
from typing import Annotated

from fastapi import APIRouter, Query, Response

from hookledger_common.config import Config
from hookledger_common.errors import Invalid, NotFound
from hookledger_common.history.history import History
from hookledger_common.history.paging import Page, Paging
from hookledger_common.history.periods import SinceUntil
from hookledger_common.history.search import Period
from hookledger_common.read_model import Freshness
from hookledger_common.runtime import Runtime
from hookledger_query import publish_log
from hookledger_query.config_routes import caught_up
from hookledger_query.listing import Listed, Shape, exact_json, plain
from hookledger_query.publish_log import PublishSearch
from hookledger_query.publish_views import PublishOut, show_publish

_STATUS_CLASSES = {"success": {2}, "error": {4, 5}, "client_error": {4}, "server_error": {5}}
_Several = Annotated[list[str] | None, Query(description="Repeated, or with commas.")]
_Outcomes = Annotated[list[str] | None, Query(description=f"Any of: {', '.join(_STATUS_CLASSES)}.")]
_Names = Annotated[list[str] | None, Query(description="Names of keys. Repeat it for several.")]


def router(runtime: Runtime, history: History) -> APIRouter:
    routes = APIRouter(prefix="/publish", tags=["Publish log"], dependencies=[caught_up(runtime)])
    config = runtime.config

    async def settle(app_id: str | None) -> Freshness:
        model = history.model
        return await (model.settle_messages(app_id) if app_id else model.settle(None))

    @routes.get("", response_model=Page[PublishOut])
    async def list_publishes(
        period: SinceUntil,
        listing: Listed,
        id: _Several = None,
        outcome: _Outcomes = None,
        app: _Several = None,
        context: _Several = None,
        publisher: _Names = None,
        endpoint: _Several = None,
    ) -> Response:
        """Every publish request, accepted or refused. Each filter takes several values."""
        apps = {config.app(ref).id for ref in _values(app)}
        search = PublishSearch(
            period,
            _values(id),
            _status_classes(_values(outcome)),
            apps,
            _values(context),
            {name.strip() for name in publisher or ()} - {""},
            {id_ for ref in _values(endpoint) for id_ in _endpoints(config, apps, ref)},
        )
        listing.paging.expect(*(table.prefix for table in publish_log.TABLES))
        freshness = await settle(search.only_app)
        shape = replace(Shape.of(PublishOut, show_publish), has_payloads=True)
        read = partial(publish_log.page, history, search)
        return await listing.answer_with("publishes", read, shape, freshness)

    @routes.get("/{publish}", response_model=PublishOut)
    async def get_publish(publish: str) -> Response:
        """With the whole body, if the request was accepted."""
        # Even for one that is there: its payload may just have been expunged.
        freshness = await settle(None)
        first = Paging(1, None, descending=True, backwards=False)
        for row in await publish_log.page(history, PublishSearch(Period(), {publish}), first):
            return exact_json(plain(show_publish(row, whole=True)), freshness)
        freshness.require()
        raise NotFound(f"No publish request has the id {publish[:256]!r}.")

    return routes


def _values(given: list[str] | None) -> set[str]:
    return {value.strip() for each in given or () for value in each.split(",")} - {""}


def _status_classes(outcomes: set[str]) -> set[int]:
    for unknown in sorted(outcomes - _STATUS_CLASSES.keys()):
        advice = f"{unknown[:64]!r} is not one of: {', '.join(_STATUS_CLASSES)}."
        raise Invalid(advice, "query", "outcome")
    return {each for outcome in outcomes for each in _STATUS_CLASSES[outcome]}


def _endpoints(config: Config, apps: set[str], ref: str) -> list[str]:
    """`ref` is an id, or a uid in any of these apps."""
    if ref in config.endpoints:
        return [ref]
    if found := [each.id for app in apps if (each := config.find_endpoint(app, ref))]:
        return found
    raise NotFound(f"No endpoint has the id {ref[:256]!r}. To name one by its uid, give `app` too.")
