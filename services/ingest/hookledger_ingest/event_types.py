"""The catalogue of event types. It describes them: a message may have a type that is not in it."""

import json
from typing import Any

import msgspec
from fastapi import APIRouter, Response
from pydantic import Field

from hookledger_common.api.models import EventTypeOut
from hookledger_common.clock import now_ms
from hookledger_common.config import Config
from hookledger_common.config_writer import ConfigWriter, Edit
from hookledger_common.entities import EventType
from hookledger_common.errors import Conflict
from hookledger_ingest.edits import Fields
from hookledger_ingest.inputs import In, Line, Name
from hookledger_ingest.writing import Post, Write


class EventTypeUpdate(In):
    name: str | None = Field(None, description="Ignored: the path names the event type.")
    description: str | None = Field(None, max_length=65536)
    archived: bool | None = None
    deprecated: bool | None = None
    group_name: Line | None = None
    feature_flag: Name | None = None
    feature_flags: list[Name] | None = Field(None, max_length=32)
    schemas: dict[str, dict[str, Any]] | None = Field(None, description="JSON Schemas by version.")

    def given(self) -> Fields:
        fields = super().given()
        if "feature_flag" in fields and not self.feature_flags:
            fields["feature_flags"] = self.feature_flag and [self.feature_flag]
        if self.schemas is not None:
            fields["schemas"] = json.dumps(self.schemas)
        return fields


class EventTypeIn(EventTypeUpdate):
    name: Name


def _save(config: Config, name: str, fields: Fields) -> Edit:
    at_ms, before = now_ms(), config.event_types.get(name)
    own = {"name": name, "created_ms": before.created_ms if before else at_ms, "updated_ms": at_ms}
    given = {field: value for field, value in (fields | own).items() if value is not None}
    return Edit((f"event-type:{name}",), saved=(msgspec.convert(given, EventType),))


def _create(config: Config, body: EventTypeIn) -> Edit:
    if (before := config.event_types.get(body.name)) and not before.archived:
        raise Conflict(f"The event type {body.name!r} already exists.")
    return _save(config, body.name, body.given())


def _change(config: Config, name: str, fields: Fields) -> Edit:
    return _save(config, name, msgspec.structs.asdict(config.event_type(name)) | fields)


def _delete(config: Config, name: str, *, expunge: bool) -> Edit:
    if expunge:
        return Edit((f"event-type:{name}",), deleted=(config.event_type(name),))
    return _change(config, name, {"archived": True})


def event_type_routes(writer: ConfigWriter) -> APIRouter:
    routes = APIRouter(prefix="/event-type", tags=["Event types"])

    @routes.post("", status_code=201)
    async def create_event_type(body: EventTypeIn, write: Post) -> EventTypeOut:
        """Creates an event type, or brings back an archived one."""
        return EventTypeOut.of(await write.save(writer, lambda c: _create(c, body)))

    @routes.put("/{name}", responses={201: {"model": EventTypeOut}})
    async def replace_event_type(
        name: Name, body: EventTypeUpdate, write: Write, response: Response
    ) -> EventTypeOut:
        def decide(config: Config) -> Edit:
            response.status_code = 200 if name in config.event_types else 201
            return _save(config, name, body.given())

        return EventTypeOut.of(await write.save(writer, decide))

    @routes.patch("/{name}")
    async def patch_event_type(name: str, body: EventTypeUpdate, write: Write) -> EventTypeOut:
        return EventTypeOut.of(await write.save(writer, lambda c: _change(c, name, body.given())))

    @routes.delete("/{name}", status_code=204)
    async def delete_event_type(name: str, write: Write, expunge: bool = False) -> None:
        """Archives the event type, or with `expunge` removes it."""
        await write.save(writer, lambda c: _delete(c, name, expunge=expunge))

    return routes
