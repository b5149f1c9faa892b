"""The routes that read apps, endpoints and policies. They answer from memory."""

from collections.abc import Callable, Mapping
from typing import Any

from fastapi import APIRouter, Depends

from hookledger_common.api.models import AppOut, EndpointOut, Out, PolicyOut
from hookledger_common.runtime import Runtime
from hookledger_query.paging import Page, Paged, Paging


class SecretOut(Out):
    key: str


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
    config = runtime.config

    @routes.get("/app", tags=["Apps"], response_model=Page[AppOut])
    async def list_apps(paging: Paged) -> Any:
        return page_of(paging, "app", config.apps, AppOut.of)

    @routes.get("/app/{app}", tags=["Apps"])
    async def get_app(app: str) -> AppOut:
        return AppOut.of(config.app(app))

    @routes.get("/app/{app}/endpoint", tags=["Endpoints"], response_model=Page[EndpointOut])
    async def list_endpoints(app: str, paging: Paged) -> Any:
        return page_of(paging, "ep", config.endpoints_of(config.app(app).id), EndpointOut.of)

    @routes.get("/app/{app}/endpoint/{endpoint}", tags=["Endpoints"])
    async def get_endpoint(app: str, endpoint: str) -> EndpointOut:
        return EndpointOut.of(config.endpoint(config.app(app).id, endpoint))

    @routes.get("/app/{app}/endpoint/{endpoint}/secret", tags=["Endpoints"])
    async def get_endpoint_secret(app: str, endpoint: str) -> SecretOut:
        return SecretOut(key=config.endpoint(config.app(app).id, endpoint).secret)

    @routes.get("/policy", tags=["Policies"], response_model=Page[PolicyOut])
    async def list_policies(paging: Paged) -> Any:
        named = {f"name_{name}": policy for name, policy in config.policies.items()}
        return page_of(paging, "name", named, PolicyOut.of)

    @routes.get("/policy/{name}", tags=["Policies"])
    async def get_policy(name: str) -> PolicyOut:
        return PolicyOut.of(config.policy(name))

    return routes
