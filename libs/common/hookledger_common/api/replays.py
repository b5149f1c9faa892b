"""A replay as the API shows it."""

from datetime import datetime
from typing import Any, Literal, Self

from hookledger_common.api.models import Out
from hookledger_common.clock import to_datetime
from hookledger_common.config import Config
from hookledger_common.entities import Replay, ReplayStatus
from hookledger_common.errors import NotFound
from hookledger_common.ids import time_of


class ReplayOut(Out):
    id: str
    app_id: str
    endpoint_id: str | None
    select: str
    since: datetime
    until: datetime
    use_current_url: bool
    rate: float | None
    status: ReplayStatus
    matched: int
    """Counted when it began."""
    queued: int
    created_at: datetime

    @classmethod
    def of(cls, replay: Replay, queued: int = 0) -> Self:
        return cls(
            id=replay.id,
            app_id=replay.app,
            endpoint_id=replay.endpoint,
            select=replay.select,
            since=to_datetime(replay.since_ms),
            until=to_datetime(replay.until_ms - 1),
            use_current_url=replay.use_current_url,
            rate=replay.rate,
            status=replay.status,
            matched=replay.matched,
            queued=max(queued, replay.queued),
            created_at=to_datetime(time_of(replay.id)),
        )


class TaskOut(Out):
    """A replay, as one of Svix's background tasks."""

    id: str
    status: Literal["running", "finished", "failed"]
    task: str
    updated_at: datetime
    data: dict[str, Any]

    @classmethod
    def of(cls, replay: Replay, queued: int = 0) -> Self:
        return cls(
            id=replay.id,
            status="failed" if replay.status == "cancelled" else replay.status,
            task=replay.task,
            updated_at=to_datetime(replay.updated_ms),
            data={"matched": replay.matched, "queued": max(queued, replay.queued)},
        )


def replay_by_id(config: Config, id_: str, only_app: str | None) -> Replay:
    replay = config.replays.get(id_)
    if replay and replay.app in config.apps and only_app in (None, replay.app):
        return replay
    raise NotFound(f"No replay has the id {id_[:256]!r}.")
