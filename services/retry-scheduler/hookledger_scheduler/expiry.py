"""Finds the waiting deliveries whose retention has run out, or soon will."""

from hookledger_common.alerts import Alert, is_wanted, name_of, post_alert, subject_of
from hookledger_common.clock import now_ms
from hookledger_common.entities import OPERATOR
from hookledger_common.events import Work
from hookledger_common.kafka.writer import Writer
from hookledger_common.retention import Retention
from hookledger_common.runtime import Runtime
from hookledger_scheduler.store import Store

_PAGE = 1000
_ALERT = "delivery.expiring"


class Expiry:
    """Goes through the overdue rows a page at a time, and then rests."""

    def __init__(self, runtime: Runtime, writer: Writer, store: Store) -> None:
        self._runtime = runtime
        self._writer = writer
        self._retention = Retention(runtime.settings)
        self._store = store
        self._after = ""
        self._next_ms = 0
        self._warned: dict[str, int] = {}

    async def overdue(self) -> list[tuple[str, int, Work]]:
        """For the dispatcher to fail, whether or not they are due or their endpoint is paused."""
        if (at_ms := now_ms()) < self._next_ms:
            return []
        rows = await self._store.accepted_before(
            at_ms - self._retention.kept_ms, self._after, _PAGE
        )
        self._after = rows[-1][0] if len(rows) == _PAGE else ""
        if not self._after:
            self._next_ms = at_ms + min(60_000, self._retention.kept_ms // 10)
            await self._warn(at_ms)
        return [row for row in rows if self._retention.has_expired(row[2], at_ms)]

    async def _warn(self, at_ms: int) -> None:
        """Once for each endpoint in each third of the warning, which is a day by default.

        A new owner may warn again within that time, under the same message id.
        """
        config, retention = self._runtime.config, self._retention
        if not is_wanted(config, _ALERT):
            return
        turn_ms = at_ms - at_ms % max(1, retention.warning_ms // 3)
        self._warned = {id_: turn for id_, turn in self._warned.items() if turn == turn_ms}
        old_ms = at_ms - retention.kept_ms + retention.warning_ms
        async for id_, count in self._store.count_accepted_before(old_ms):
            endpoint = config.endpoints.get(id_)
            if endpoint and endpoint.app != OPERATOR.id and id_ not in self._warned:
                self._warned[id_] = turn_ms
                title = f"Deliveries to {name_of(endpoint)} will expire"
                summary = f"{count:,} are still waiting near the end of their retention."
                data = subject_of(config, endpoint) | {"count": count}
                post_alert(
                    self._runtime, self._writer, Alert(_ALERT, id_, turn_ms, title, summary, data)
                )
