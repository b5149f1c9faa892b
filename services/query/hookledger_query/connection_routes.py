"""The routes that read connections, channels and bundles."""

from collections.abc import Callable, Mapping
from typing import Any

from fastapi import APIRouter

from hookledger_common.api.models import BundleOut, ChannelOut, ConnectionOut, Out, name_of
from hookledger_common.config import Config
from hookledger_common.entities import Kind, Layout, Source
from hookledger_common.history.paging import Page, Paged, Paging


class ConnectedOut(Out):
    """A connection, as seen from its channel or bundle."""

    endpoint_id: str
    endpoint_name: str
    endpoint_kind: Kind
    enabled: bool
    layout: Layout


class ChannelDetail(ChannelOut):
    bundles: list[str]
    connections: list[ConnectedOut]


class BundleDetail(BundleOut):
    connections: list[ConnectedOut]


def _connected(config: Config, app_id: str, kind: Source, name: str) -> list[ConnectedOut]:
    return [
        ConnectedOut(
            endpoint_id=endpoint.id,
            endpoint_name=name_of(endpoint),
            endpoint_kind=endpoint.kind,
            enabled=connection.enabled,
            layout=connection.layout,
        )
        for endpoint in config.endpoints_of(app_id).values()
        for connection in endpoint.connections or ()
        if (connection.kind, connection.name) == (kind, name)
    ]


def _page(paging: Paging, items: Mapping[str, Any], show: Callable[[Any], Any]) -> Any:
    """These names may hold characters that a cursor may not. Hex keeps their order."""
    paging.expect("name")
    by_cursor = {f"name_{name.encode().hex()}": item for name, item in items.items()}
    cursors = paging.of_ids(by_cursor)
    return paging.page(cursors, lambda index: show(by_cursor[cursors[index]]))


def router(config: Config) -> APIRouter:
    routes = APIRouter(prefix="/app/{app}", tags=["Connections"])

    @routes.get("/endpoint/{endpoint}/connection")
    async def list_connections(app: str, endpoint: str) -> Page[ConnectionOut]:
        """All of them, in one page."""
        data = ConnectionOut.all_of(config.endpoint_in(app, endpoint))
        return Page(data=data, iterator=None, prev_iterator=None, done=True)

    @routes.get("/channel", response_model=Page[ChannelOut])
    async def list_channels(app: str, paging: Paged) -> Any:
        """Those that have a title, a connection or a place in a bundle."""
        return _page(paging, config.known_channels(config.app(app).id), ChannelOut.of)

    @routes.get("/channel/{name}")
    async def get_channel(app: str, name: str) -> ChannelDetail:
        channel = config.channel(config.app(app).id, name)
        bundles = config.bundles.get(channel.app, {}).values()
        return ChannelDetail(
            name=name,
            title=channel.title,
            bundles=[bundle.name for bundle in bundles if name in bundle.channels],
            connections=_connected(config, channel.app, "channel", name),
        )

    @routes.get("/bundle", response_model=Page[BundleOut])
    async def list_bundles(app: str, paging: Paged) -> Any:
        return _page(paging, config.bundles.get(config.app(app).id, {}), BundleOut.of)

    @routes.get("/bundle/{name}")
    async def get_bundle(app: str, name: str) -> BundleDetail:
        bundle = config.bundle(config.app(app).id, name)
        connections = _connected(config, bundle.app, "bundle", name)
        return BundleDetail(**dict(BundleOut.of(bundle)), connections=connections)

    return routes
