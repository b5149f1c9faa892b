"""Finds what a replay covers, oldest first."""

from hookledger_common.clock import now_ms
from hookledger_common.config import Config
from hookledger_common.entities import Replay
from hookledger_common.events import RetryRequested
from hookledger_common.history.counting import count
from hookledger_common.history.history import History
from hookledger_common.history.paging import Paging
from hookledger_common.history.retries import request_again, request_missing, source_of, sources_of
from hookledger_common.history.rows import message_in
from hookledger_common.history.search import Period, Search
from hookledger_common.history.tables import DELIVERIES, MESSAGES
from hookledger_common.ids import delivery_id, message_of, time_of
from hookledger_common.mongo import Document
from hookledger_common.routing import scan

PAGE = 1000
_MESSAGES_AT_ONCE = 50
"""Each row holds its payload."""
_STATUSES = {
    "failed": ("failed",),
    "undelivered": ("failed", "pending"),
    "pending": ("pending",),
    "success": ("success",),
    "all": None,
}


class Selection:
    """`cursor` is the last delivery looked at, and None before the first."""

    def __init__(
        self, history: History, config: Config, replay: Replay, cursor: str | None
    ) -> None:
        self.cursor = cursor
        self.exhausted = False
        self._history = history
        self._config = config
        self._replay = replay

    async def count(self) -> int:
        """Uses the selection up."""
        if self._replay.select != "missing" and not self._replay.tag:
            return (await count(self._history, DELIVERIES, self._search(), lambda _: 0)).total()
        matched = 0
        while not self.exhausted:
            matched += len(await self.take(PAGE))
        return matched

    async def take(self, limit: int) -> list[RetryRequested]:
        """Of the next rows, those that can be sent now. After an error, it takes them again."""
        if self._replay.select == "missing":
            return await self._missing(min(limit, _MESSAGES_AT_ONCE))
        rows = await self._history.page(DELIVERIES, self._search(), _after(self.cursor, limit))
        sources = await sources_of(self._history.model, (row["_id"] for row in rows[:limit]))
        self._pass([row["_id"] for row in rows], limit)
        redirect_at = self._config.offset if self._replay.use_current_url else None
        at_ms = now_ms()
        return [
            request_again(row, source, redirect_at)
            for row in rows[:limit]
            if (source := sources.get(message_of(row["_id"]))) and source.not_before_ms <= at_ms
        ]

    async def _missing(self, limit: int) -> list[RetryRequested]:
        endpoint_id = self._replay.endpoint or ""
        after = _after(self.cursor and message_of(self.cursor), limit)
        rows = await self._history.page(MESSAGES, self._search(), after)
        ids = [delivery_id(row["_id"], endpoint_id) for row in rows]
        made = await self._history.by_id(DELIVERIES, ids)
        self._pass(ids, limit)
        return [
            request_missing(endpoint_id, source, self._config.offset)
            for id_, row in zip(ids[:limit], rows, strict=False)
            if id_ not in made and self._is_missing(endpoint_id, row) and (source := source_of(row))
        ]

    def _pass(self, ids: list[str], limit: int) -> None:
        self.exhausted = len(ids) <= limit
        self.cursor = ids[:limit][-1] if ids else self.cursor

    def _is_missing(self, endpoint_id: str, row: Document) -> bool:
        message, endpoint = message_in(row), self._config.endpoints.get(endpoint_id)
        if not endpoint or endpoint_id in message.endpoints or message.test:
            return False
        if self._history.forgetting.has_erased(row | {"endpoint": endpoint_id}):
            return False
        labels = (message.event_type, message.context, message.channels)
        return bool(scan(self._config, [endpoint], *labels)[0])

    def _search(self) -> Search:
        replay, missing = self._replay, self._replay.select == "missing"
        first_ms = time_of(replay.endpoint) if missing and replay.endpoint else 0
        return Search(
            app=replay.app,
            endpoint=None if missing else replay.endpoint,
            period=Period(max(replay.since_ms, first_ms), replay.until_ms),
            statuses=_STATUSES.get(replay.select),
            event_types=replay.event_types,
            channel=replay.channel,
            tag=replay.tag,
            without_jobs=not missing,
        )


def _after(id_: str | None, limit: int) -> Paging:
    return Paging(limit, id_, descending=False, backwards=False)
