"""The routes that make and revoke keys and portal links."""

import asyncio
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Literal

from fastapi import APIRouter, Request
from pydantic import Field

from hookledger_common.api.access import REVOCATION_S
from hookledger_common.api.keys import KeyOut, key_by_id
from hookledger_common.api.models import Out
from hookledger_common.config import Config
from hookledger_common.config_writer import ConfigWriter, Edit
from hookledger_common.entities import Key
from hookledger_common.errors import Refusal
from hookledger_common.settings import Settings
from hookledger_ingest import edits, keys
from hookledger_ingest.inputs import AppIn, In, Title
from hookledger_ingest.writing import Post, Write

_WEEK_S = 7 * 86_400
# What a portal key that may write can do. A link that asks for less is read-only.
_EDITING = {"ManageEndpoint", "CreateAttempts"}


class KeyIn(In):
    role: Literal["operator", "reader", "publisher"]
    name: Title
    apps: list[str] = Field([], max_length=1000, description="A publisher's, by id or uid.")
    expiry: int | None = Field(None, ge=1, le=10**9, description="Seconds. By default, never.")


class NewKeyOut(KeyOut):
    token: str
    """Shown only now."""


class PortalIn(In):
    application: AppIn | None = Field(None, description="Made if the app does not exist yet.")
    expiry: int | None = Field(None, ge=1, le=_WEEK_S, description="Seconds. By default, a week.")
    read_only: bool | None = None
    capabilities: list[str] | None = None
    session_id: Title | None = Field(None, description="Names the key in the audit trail.")
    feature_flags: list[str] | None = Field(None, description="Ignored.")


class PortalOut(Out):
    url: str
    token: str


class ExpireIn(In):
    session_ids: list[str] | None = None
    expiry: Literal[0] | None = Field(None, description="Tokens always expire at once.")


def _create_app(config: Config, ref: str, new: AppIn) -> Edit:
    if existing := config.find_app(ref):
        raise edits.UidTaken(existing)
    return edits.put_app(config, ref, new.given())


def router(writer: ConfigWriter, settings: Settings) -> APIRouter:
    routes = APIRouter(tags=["Keys"])

    async def revoke(write: Write, choose: Callable[[Config], Iterable[Key]]) -> None:
        await write.save(writer, lambda config: keys.revoke(choose(config)))
        await asyncio.sleep(REVOCATION_S)

    @routes.post("/key", status_code=201)
    async def create_key(body: KeyIn, write: Post) -> NewKeyOut:
        key = await write.save(
            writer,
            lambda c: keys.create_key(
                c, settings, role=body.role, name=body.name, apps=body.apps, lasts_s=body.expiry
            ),
        )
        return NewKeyOut(**dict(KeyOut.of(key)), token=keys.token_of(key.id, settings))

    @routes.delete("/key/{key}", status_code=204)
    async def revoke_key(key: str, write: Write) -> None:
        """Once this has answered, no replica takes the token."""
        await revoke(write, lambda config: [key_by_id(config, key)])

    @routes.post("/auth/app-portal-access/{app}")
    async def create_portal_access(
        app: str, body: PortalIn, request: Request, write: Post
    ) -> PortalOut:
        if new := body.application:
            with suppress(edits.UidTaken):
                await writer.write(lambda c: _create_app(c, app, new), actor=write.actor)
        limited = body.capabilities is not None and not _EDITING.issubset(body.capabilities)
        key = await write.save(
            writer,
            lambda c: keys.create_key(
                c,
                settings,
                role="portal",
                name=body.session_id or "portal",
                apps=[app],
                lasts_s=body.expiry or _WEEK_S,
                read_only=bool(body.read_only) or limited,
            ),
        )
        token = keys.token_of(key.id, settings)
        base = (settings.public_url or str(request.base_url)).rstrip("/")
        # In the fragment, which no server logs.
        return PortalOut(url=f"{base}/portal#token={token}", token=token)

    @routes.post("/auth/app/{app}/expire-all", status_code=204)
    async def expire_portal_access(app: str, body: ExpireIn, write: Post) -> None:
        def of_app(config: Config) -> Iterable[Key]:
            apps = (config.app(app).id,)
            portals = (k for k in config.keys.values() if (k.role, k.apps) == ("portal", apps))
            return [k for k in portals if not body.session_ids or k.name in body.session_ids]

        await revoke(write, of_app)

    @routes.post("/auth/logout", status_code=204)
    async def log_out(request: Request, write: Write) -> None:
        """Revokes the portal token that calls it."""
        if not request.state.caller.only_app:
            raise Refusal("Only a portal token can log out. Revoke a key with DELETE /key/{key}.")
        await revoke(write, lambda _: [request.state.caller.key])

    return routes
