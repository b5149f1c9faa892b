"""Finds what a replay covers, oldest first."""

from hookledger_common.clock import now_ms
from hookledger_common.config import Config
from hookledger_common.entities import Replay
from hookledger_common.events import RetryRequested
from hookledger_common.history.counting import count
from hookledger_common.history.history import History
from hookledger_common.history.paging import Paging
from hookledger_common.history.retries import request_again, request_missing
from hookledger_common.history.rows import has_payload, message_in
from hookledger_common.history.search import Period, Search
from hookledger_common.history.tables import DELIVERIES, MESSAGES
from hookledger_common.ids import delivery_id, message_of, time_of
from hookledger_common.mongo import Document
from hookledger_common.routing import scan

PAGE = 1000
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
        """Of the next `limit` rows, those that can be sent. One whose payload is gone cannot."""
        if self._replay.select == "missing":
            return await self._missing(limit)
        rows = await self._history.page(DELIVERIES, self._search(), _after(self.cursor, limit))
        self.exhausted, rows = len(rows) <= limit, rows[:limit]
        messages = await self._history.messages_of(row["_id"] for row in rows)
        self.cursor = rows[-1]["_id"] if rows else self.cursor
        redirect_at = self._config.offset if self._replay.use_current_url else None
        at_ms = now_ms()
        return [
            request_again(row, message, redirect_at)
            for row in rows
            if (message := messages.get(message_of(row["_id"]))) and has_payload(message, at_ms)
        ]

    async def _missing(self, limit: int) -> list[RetryRequested]:
        endpoint_id = self._replay.endpoint or ""
        after = _after(self.cursor and message_of(self.cursor), limit)
        rows = await self._history.page(MESSAGES, self._search(), after)
        self.exhausted = len(rows) <= limit
        messages = {delivery_id(row["_id"], endpoint_id): row for row in rows[:limit]}
        made = await self._history.by_id(DELIVERIES, messages)
        self.cursor = next(reversed(messages), self.cursor)
        return [
            request_missing(endpoint_id, row, self._config.offset)
            for delivery, row in messages.items()
            if delivery not in made and self._is_missing(endpoint_id, row)
        ]

    def _is_missing(self, endpoint_id: str, row: Document) -> bool:
        message, endpoint = message_in(row), self._config.endpoints.get(endpoint_id)
        # A delivery that the message had, and that has no row, was erased. It stays so.
        if not endpoint or endpoint_id in message.endpoints or message.test:
            return False
        labels = (message.event_type, message.context, message.channels)
        return has_payload(row, now_ms()) and bool(scan(self._config, [endpoint], *labels)[0])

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
