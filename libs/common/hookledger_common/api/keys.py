"""A key as the API shows it."""

from datetime import datetime
from typing import Self

from hookledger_common.api.models import Out
from hookledger_common.clock import to_datetime
from hookledger_common.config import Config
from hookledger_common.entities import Key, Role
from hookledger_common.errors import NotFound
from hookledger_common.ids import time_of


class KeyOut(Out):
    id: str
    role: Role
    name: str
    apps: list[str]
    read_only: bool
    created_at: datetime
    expires_at: datetime | None

    @classmethod
    def of(cls, key: Key) -> Self:
        return cls(
            id=key.id,
            role=key.role,
            name=key.name,
            apps=list(key.apps),
            read_only=key.read_only or key.role == "reader",
            created_at=to_datetime(time_of(key.id)),
            expires_at=to_datetime(key.expires_ms) if key.expires_ms else None,
        )


def key_by_id(config: Config, key_id: str) -> Key:
    if key := next((key for key in config.keys.values() if key.id == key_id), None):
        return key
    raise NotFound(f"No key has the id {key_id[:256]!r}.")
