"""The routes that change connections, channels and bundles."""

from typing import Any, Self

from fastapi import APIRouter
from pydantic import Field, model_validator

from hookledger_common.api.models import BundleOut, ChannelOut, ConnectionOut, Out
from hookledger_common.config import Config
from hookledger_common.config_writer import ConfigWriter, Edit
from hookledger_common.entities import Bundle, Channel, Endpoint, Layout, Source
from hookledger_ingest import connections
from hookledger_ingest.connections import Link
from hookledger_ingest.inputs import In, Label, Labels, Line
from hookledger_ingest.writing import Post, Write


class ConnectIn(In):
    channels: Labels | None = None
    bundles: Labels | None = None
    layout: Layout | None = None

    @model_validator(mode="after")
    def _names_some(self) -> Self:
        if not self.links():
            raise ValueError("Name at least one of `channels` or `bundles`.")
        return self

    def links(self) -> list[Link]:
        links: list[Link] = [("channel", name) for name in self.channels or ()]
        return links + [("bundle", name) for name in self.bundles or ()]


class SwitchIn(ConnectIn):
    enabled: bool | None = None


class ConnectionsOut(Out):
    data: list[ConnectionOut] = Field(description="All of the endpoint's connections.")
    left_off: int = Field(description="How many stayed off because of `maxConnections`.")

    @classmethod
    def of(cls, endpoint: Endpoint, wanted_on: list[Link]) -> Self:
        data = ConnectionOut.all_of(endpoint)
        off = {(each.kind, each.name) for each in data if not each.enabled}
        return cls(data=data, left_off=len(off.intersection(wanted_on)))


class ChannelIn(In):
    name: str | None = Field(None, description="Ignored: the path gives the name.")
    title: Line | None = None
    connections: Any = Field(None, description="Ignored: connect from the endpoint.")
    bundles: Any = Field(None, description="Ignored: change the bundle.")


class BundleIn(ChannelIn):
    channels: Labels


def connection_routes(writer: ConfigWriter) -> APIRouter:
    routes = APIRouter(prefix="/app/{app}/endpoint/{endpoint}/connection", tags=["Connections"])

    @routes.post("")
    async def connect(app: str, endpoint: str, body: ConnectIn, write: Post) -> ConnectionsOut:
        """Connects channels and bundles, switched on. The endpoint then takes only those it has."""

        def decide(config: Config) -> Edit:
            before = config.endpoint_in(app, endpoint)
            return connections.connect(config, before, body.links(), body.layout)

        return ConnectionsOut.of(await write.save(writer, decide), body.links())

    @routes.patch("")
    async def switch_connections(
        app: str, endpoint: str, body: SwitchIn, write: Write
    ) -> ConnectionsOut:
        def decide(config: Config) -> Edit:
            before = config.endpoint_in(app, endpoint)
            return connections.switch(config, before, body.links(), body.enabled, body.layout)

        saved = await write.save(writer, decide)
        return ConnectionsOut.of(saved, body.links() if body.enabled else [])

    @routes.delete("/{kind}/{name}", status_code=204)
    async def disconnect(
        app: str, endpoint: str, kind: Source, name: str, write: Write, erase_history: bool = False
    ) -> None:
        def decide(config: Config) -> Edit:
            before = config.endpoint_in(app, endpoint)
            return connections.disconnect(config, before, (kind, name), erase=erase_history)

        await write.save(writer, decide)

    return routes


def source_routes(writer: ConfigWriter) -> APIRouter:
    routes = APIRouter(prefix="/app/{app}", tags=["Connections"])

    @routes.put("/channel/{name}")
    async def put_channel(app: str, name: Label, body: ChannelIn, write: Write) -> ChannelOut:
        def decide(config: Config) -> Edit:
            channel = Channel(app=config.app(app).id, name=name, title=body.title or "")
            return connections.put_source(config, channel)

        return ChannelOut.of(await write.save(writer, decide))

    @routes.delete("/channel/{name}", status_code=204)
    async def delete_channel(app: str, name: str, write: Write) -> None:
        """Also disconnects it and takes it out of its bundles. History stays."""
        await write.save(
            writer, lambda c: connections.delete_source(c.channel(c.app(app).id, name))
        )

    @routes.put("/bundle/{name}")
    async def put_bundle(app: str, name: Label, body: BundleIn, write: Write) -> BundleOut:
        def decide(config: Config) -> Edit:
            title, channels = body.title or "", tuple(dict.fromkeys(body.channels))
            bundle = Bundle(app=config.app(app).id, name=name, title=title, channels=channels)
            return connections.put_source(config, bundle)

        return BundleOut.of(await write.save(writer, decide))

    @routes.delete("/bundle/{name}", status_code=204)
    async def delete_bundle(app: str, name: str, write: Write) -> None:
        """Also disconnects it. History stays."""
        await write.save(writer, lambda c: connections.delete_source(c.bundle(c.app(app).id, name)))

    return routes
