"""Decides how much of whose backlog to release. It does no input or output.

An endpoint's credit is its window less what it has out. The window grows while released work is
attempted promptly, and shrinks when it queues, comes back or meets a struggling receiver.
"""

import heapq
from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass, field

from hookledger_common.events import AttemptFinished, Closing, JobReleased, is_struggling

FIRST_WINDOW = 8
MAX_WINDOW = 1024
MAX_FRESH = 2048
"""The most that a partition may have released in the last second and not yet got back."""
QUEUED_MS = 500
REST_MS = 1000
ENDPOINTS_AT_ONCE = 32


@dataclass(slots=True)
class Backlog:
    window: int = FIRST_WINDOW
    due_ms: int | None = None
    """No row that is not out is due before this. None if there is no such row."""
    rest_until_ms: int = 0
    out: dict[int, tuple[str, int]] = field(default_factory=dict)
    """By ticket: the delivery, and when it was released."""

    def credit(self, now_ms: int) -> int:
        free = self.window - len(self.out)
        # A wide window is refilled in large steps, since each costs a query.
        return free if free * 4 >= self.window and now_ms >= self.rest_until_ms else 0

    def adapt(self, event: Closing | JobReleased, released_ms: int, now_ms: int) -> None:
        if isinstance(event, JobReleased):
            self.window = min(MAX_WINDOW, self.window + 1)
        elif not isinstance(event, AttemptFinished):
            self.window = max(1, self.window // 2)
            self.rest_until_ms = now_ms + REST_MS
        elif is_struggling(event):
            self.window = max(1, self.window - 4)
        elif now_ms - released_ms - event.duration_ms < QUEUED_MS or self.window < FIRST_WINDOW:
            self.window = min(MAX_WINDOW, self.window + 1)
        else:
            self.window = max(FIRST_WINDOW, self.window - 1)


class Pacing:
    def __init__(self) -> None:
        self._backlogs: dict[str, Backlog] = {}
        self._timers: list[tuple[int, str]] = []
        self._ready: OrderedDict[str, None] = OrderedDict()
        self._endpoint_of: dict[int, str] = {}
        self._fresh: OrderedDict[int, int] = OrderedDict()

    @property
    def busy(self) -> bool:
        return bool(self._fresh)

    @property
    def has_room(self) -> bool:
        return len(self._fresh) < MAX_FRESH

    def is_out(self, ticket: int) -> bool:
        return ticket in self._endpoint_of

    def endpoints(self) -> list[str]:
        return list(self._backlogs)

    def rest_ms(self, now_ms: int) -> int:
        """How long to wait for events before asking for grants again."""
        return min(max(self._timers[0][0] - now_ms, 1), 250) if self._timers else 250

    def expect(self, endpoint: str, due_ms: int) -> None:
        """Notes that the endpoint has a row due then."""
        backlog = self._backlogs.get(endpoint) or self._backlogs.setdefault(endpoint, Backlog())
        if backlog.due_ms is None or due_ms < backlog.due_ms:
            backlog.due_ms = due_ms
            heapq.heappush(self._timers, (due_ms, endpoint))

    def released(self, endpoint: str, delivery: str, ticket: int, now_ms: int) -> None:
        backlog = self._backlogs.get(endpoint) or self._backlogs.setdefault(endpoint, Backlog())
        backlog.out[ticket] = (delivery, now_ms)
        self._endpoint_of[ticket] = endpoint
        self._fresh[ticket] = now_ms

    def closed(self, event: Closing | JobReleased, now_ms: int) -> None:
        if endpoint := self._endpoint_of.pop(event.ticket, None):
            self._fresh.pop(event.ticket, None)
            backlog = self._backlogs[endpoint]
            backlog.adapt(event, backlog.out.pop(event.ticket)[1], now_ms)
            self._forget_if_empty(endpoint)

    def out(self, endpoint: str) -> list[str]:
        return [delivery for delivery, _ in self._backlogs[endpoint].out.values()]

    def grants(self, now_ms: int, is_paused: Callable[[str], bool]) -> dict[str, int]:
        """How many rows each endpoint may release now, taking endpoints in turn.

        Call `drained` for each that then turns out to have fewer due.
        """
        self._wake(now_ms)
        room = MAX_FRESH - len(self._fresh)
        grants: dict[str, int] = {}
        for endpoint in self._ready:
            if room <= 0 or len(grants) == ENDPOINTS_AT_ONCE:
                break
            if (credit := self._backlogs[endpoint].credit(now_ms)) > 0 and not is_paused(endpoint):
                grants[endpoint] = min(credit, room)
                room -= grants[endpoint]
        for endpoint in grants:
            self._ready.move_to_end(endpoint)
        return grants

    def drained(self, endpoint: str, next_due_ms: int | None) -> None:
        del self._ready[endpoint]
        self._backlogs[endpoint].due_ms = None
        if next_due_ms is None:
            self._forget_if_empty(endpoint)
        else:
            self.expect(endpoint, next_due_ms)

    def _wake(self, now_ms: int) -> None:
        while self._timers and self._timers[0][0] <= now_ms:
            due_ms, endpoint = heapq.heappop(self._timers)
            if (backlog := self._backlogs.get(endpoint)) and backlog.due_ms == due_ms:
                self._ready[endpoint] = None
        while self._fresh and next(iter(self._fresh.values())) < now_ms - 1000:
            self._fresh.popitem(last=False)

    def _forget_if_empty(self, endpoint: str) -> None:
        backlog = self._backlogs[endpoint]
        if backlog.due_ms is None and not backlog.out:
            del self._backlogs[endpoint]
