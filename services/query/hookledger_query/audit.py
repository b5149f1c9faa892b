"""Who changed what, and when: a fold of the `config` topic. It names fields, never their values."""

import sys
from functools import lru_cache
from typing import Literal

import msgspec
from pydantic.alias_generators import to_camel

from hookledger_common.changes import Change
from hookledger_common.config import Config
from hookledger_common.entities import AnyEntity, App, Bundle, Channel, ManualRetry, Topology

Action = Literal["created", "changed", "deleted"]


class Entry(msgspec.Struct, gc=False):
    id: str
    actor: str
    action: Action
    kind: str
    subject: str
    app: str | None
    fields: tuple[str, ...]


class Audit:
    def __init__(self, config: Config) -> None:
        self._config = config
        self.entries: list[Entry] = []
        self._last: dict[object, AnyEntity] = {}

    def fold(self, change: Change) -> None:
        for number, entity in enumerate(change.saved + change.deleted):
            if isinstance(entity, Topology):
                continue
            kind, subject, app = _describe(entity)
            identity = subject if hasattr(entity, "id") else (kind, app, subject)
            before = self._last.pop(identity, None)
            action: Action = "deleted"
            if number < len(change.saved):
                action = "changed" if before else "created"
                if not isinstance(entity, ManualRetry):
                    self._last[identity] = entity
            fields = _changed(before, entity) if before and action == "changed" else ()
            id_ = f"{change.id}{number:06x}"
            self.entries.append(
                Entry(id_, sys.intern(change.actor), action, kind, subject, app, fields)
            )
            if action == "deleted" and isinstance(entity, Channel | Bundle):
                # The fold disconnected it, which the next editor must not be blamed for.
                self._last.update(self._config.endpoints_of(entity.app).items())
                bundles = self._config.bundles.get(entity.app, {})
                self._last.update({("bundle", entity.app, n): b for n, b in bundles.items()})


def _describe(entity: AnyEntity) -> tuple[str, str, str | None]:
    kind = sys.intern(str(entity.__struct_config__.tag).partition("/")[0])
    subject: str = getattr(entity, "id", None) or getattr(entity, "name", "")
    apps: tuple[str, ...] = (subject,) if isinstance(entity, App) else getattr(entity, "apps", ())
    return kind, subject, getattr(entity, "app", apps[0] if len(apps) == 1 else None)


def _changed(before: AnyEntity, after: AnyEntity) -> tuple[str, ...]:
    names = (name for name in after.__struct_fields__ if name != "updated_ms")
    return _in_camel_case(tuple(n for n in names if getattr(before, n) != getattr(after, n)))


@lru_cache(maxsize=256)
def _in_camel_case(names: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(map(to_camel, names))
