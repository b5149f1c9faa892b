"""The routes that read the configuration. They answer from memory."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from fastapi import APIRouter, Depends, Request

from hookledger_common.api.models import (
    AppOut,
    EndpointOut,
    EventTypeOut,
    Out,
    PolicyOut,
    SecretOut,
    masked_url,
)
from hookledger_common.api.permissions import may_edit_endpoints
from hookledger_common.config import Config
from hookledger_common.entities import OPERATOR, Endpoint
from hookledger_common.history.paging import Page, Paged, Paging
from hookledger_common.names import is_sensitive_header
from hookledger_common.runtime import Runtime
from hookledger_query import connection_routes


class HeadersOut(Out):
    """`sensitive` names the headers whose values are never shown."""

    headers: dict[str, str]
    sensitive: list[str]


def caught_up(runtime: Runtime) -> Any:
    """A dependency that makes a route see every change acknowledged before it was called."""

    async def catch_up() -> None:
        await runtime.feed.catch_up()

    return Depends(catch_up)


def page_of(paging: Paging, prefix: str, items: Mapping[str, Any], show: Callable[..., Any]) -> Any:
    paging.expect(prefix)
    ids = paging.of_ids(items)
    return paging.page(ids, lambda index: show(items[ids[index]]))


def router(runtime: Runtime) -> APIRouter:
    routes = APIRouter(dependencies=[caught_up(runtime)])
    for part in (_apps, _endpoints, connection_routes.router, _policies, _event_types):
        routes.include_router(part(runtime.config))
    return routes


def _apps(config: Config) -> APIRouter:
    routes = APIRouter()

    @routes.get("/app", tags=["Apps"], response_model=Page[AppOut])
    async def list_apps(
        paging: Paged,
        exclude_apps_with_no_endpoints: bool = False,
        exclude_apps_with_disabled_endpoints: bool = False,
    ) -> Any:
        """The second filter leaves out the apps whose endpoints are all disabled.

        The built-in operator app is never listed. It is at `/app/operator`.
        """

        def listed(app_id: str) -> bool:
            if not (endpoints := config.endpoints_of(app_id).values()):
                return not exclude_apps_with_no_endpoints
            return not (exclude_apps_with_disabled_endpoints and all(e.disabled for e in endpoints))

        apps = dict(config.apps)
        del apps[OPERATOR.id]
        if exclude_apps_with_no_endpoints or exclude_apps_with_disabled_endpoints:
            apps = {id_: app for id_, app in apps.items() if listed(id_)}
        return page_of(paging, "app", apps, AppOut.of)

    @routes.get("/app/{app}", tags=["Apps"])
    async def get_app(app: str) -> AppOut:
        return AppOut.of(config.app(app))

    return routes


def _endpoints(config: Config) -> APIRouter:
    routes = APIRouter()

    def show(request: Request, endpoint: Endpoint) -> EndpointOut:
        shown = EndpointOut.of(endpoint)
        if not may_edit_endpoints(request.state.caller.key):
            shown.url = masked_url(endpoint)
        return shown

    @routes.get("/app/{app}/endpoint", tags=["Endpoints"], response_model=Page[EndpointOut])
    async def list_endpoints(app: str, paging: Paged, request: Request) -> Any:
        endpoints = config.endpoints_of(config.app(app).id)
        return page_of(paging, "ep", endpoints, partial(show, request))

    @routes.get("/app/{app}/endpoint/{endpoint}", tags=["Endpoints"])
    async def get_endpoint(app: str, endpoint: str, request: Request) -> EndpointOut:
        return show(request, config.endpoint_in(app, endpoint))

    @routes.get("/app/{app}/endpoint/{endpoint}/secret", tags=["Endpoints"])
    async def get_endpoint_secret(app: str, endpoint: str) -> SecretOut:
        return SecretOut(key=config.endpoint_in(app, endpoint).secret)

    @routes.get("/app/{app}/endpoint/{endpoint}/headers", tags=["Endpoints"])
    async def get_endpoint_headers(app: str, endpoint: str, request: Request) -> HeadersOut:
        headers = config.endpoint_in(app, endpoint).headers
        may_edit = may_edit_endpoints(request.state.caller.key)
        sensitive = [name for name in headers if is_sensitive_header(name) or not may_edit]
        shown = {name: value for name, value in headers.items() if name not in sensitive}
        return HeadersOut(headers=shown, sensitive=sensitive)

    return routes


def _policies(config: Config) -> APIRouter:
    routes = APIRouter()

    @routes.get("/policy", tags=["Policies"], response_model=Page[PolicyOut])
    async def list_policies(paging: Paged) -> Any:
        named = {f"name_{name}": policy for name, policy in config.policies.items()}
        return page_of(paging, "name", named, PolicyOut.of)

    @routes.get("/policy/{name}", tags=["Policies"])
    async def get_policy(name: str) -> PolicyOut:
        return PolicyOut.of(config.policy(name))

    return routes


def _event_types(config: Config) -> APIRouter:
    routes = APIRouter(prefix="/event-type", tags=["Event types"])

    @routes.get("", response_model=Page[EventTypeOut])
    async def list_event_types(
        request: Request, paging: Paged, include_archived: bool = False, with_content: bool = False
    ) -> Any:
        """By name, ascending unless `order` is given. `with_content` includes the schemas."""
        if "order" not in request.query_params:
            paging = replace(paging, descending=paging.backwards)
        listed = (e for e in config.event_types.values() if include_archived or not e.archived)
        show = partial(EventTypeOut.of, with_content=with_content)
        return page_of(paging, "name", {f"name_{each.name}": each for each in listed}, show)

    @routes.get("/{name}")
    async def get_event_type(name: str) -> EventTypeOut:
        return EventTypeOut.of(config.event_type(name))

    return routes
