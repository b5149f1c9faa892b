"""The routes that read keys and the audit trail."""

from datetime import datetime
from typing import Any, Self

import msgspec
from fastapi import APIRouter

from hookledger_common.api.keys import KeyOut, key_by_id
from hookledger_common.api.models import Out
from hookledger_common.clock import now_ms, to_datetime
from hookledger_common.entities import Role
from hookledger_common.history.paging import Page, Paged
from hookledger_common.ids import time_of
from hookledger_common.runtime import Runtime
from hookledger_query.audit import Action, Audit, Entry
from hookledger_query.config_routes import caught_up, page_of


class EntryOut(Out):
    id: str
    timestamp: datetime
    actor: str
    action: Action
    kind: str
    subject: str
    """Its id, or its name if it has no id."""
    app: str | None
    fields: list[str]
    """Those that changed."""

    @classmethod
    def of(cls, entry: Entry) -> Self:
        return cls(**msgspec.structs.asdict(entry), timestamp=to_datetime(time_of(entry.id)))


def router(runtime: Runtime) -> APIRouter:
    routes = APIRouter(tags=["Keys"], dependencies=[caught_up(runtime)])
    config, audit = runtime.config, Audit(runtime.config)
    runtime.feed.listeners.append(audit.fold)

    @routes.get("/key", response_model=Page[KeyOut])
    async def list_keys(paging: Paged, role: Role | None = None) -> Any:
        """Those that have neither expired nor been revoked."""
        at_ms = now_ms()
        live = (key for key in config.keys.values() if (key.expires_ms or at_ms + 1) > at_ms)
        return page_of(paging, "key", {k.id: k for k in live if role in (None, k.role)}, KeyOut.of)

    @routes.get("/key/{key}")
    async def get_key(key: str) -> KeyOut:
        return KeyOut.of(key_by_id(config, key))

    @routes.get("/audit", response_model=Page[EntryOut])
    async def list_changes(
        paging: Paged, app: str | None = None, subject: str | None = None
    ) -> Any:
        """A deleted app's changes are found by its id."""
        app_id = app and (app if app in config.erased else config.app(app).id)
        entries = (
            e for e in audit.entries if app_id in (None, e.app) and subject in (None, e.subject)
        )
        return page_of(paging, "chg", {entry.id: entry for entry in entries}, EntryOut.of)

    return routes
