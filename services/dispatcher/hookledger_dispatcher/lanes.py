"""Decides which delivery goes next, and which must wait on disk. It does no input or output.

Every endpoint has a lane. Sizes are in job weights, so they bound memory as well as counts.
"""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field

from hookledger_dispatcher.jobs import Job

MAX_WAIT_S = 2.0
"""A job that has queued this long is deferred."""
CROWDED = 2048
"""Past this much queued, a lane keeps only what it will get through in a second."""
FULL = 4096
"""Past this, the lanes together are as fast as the process can be, so reading pauses."""
STRIKES = 3
PROMPT_S = 1.0
IDLE_S = 60.0
_DOUBT_S = 0.1

# How full the process may be when a lane takes another slot. Endpoints that hang stop at the
# lower ceilings, so there is always room for one that answers.
_SILENT_CEILING = 3 / 8
_PROMPT_CEILING = 6 / 8
_FIRST_SLOT_CEILING = 7 / 8
_RESERVED_CEILING = 1.0
_RESERVED_SLOTS = 4
_SILENT_STARTS = 96
"""Beyond their first slots, between sweeps. Each opens a connection, which is slow work."""


@dataclass(slots=True, eq=False)
class Lane:
    cap: int = 1
    """The endpoint's `maxConcurrency`."""
    narrowed_to: int | None = None
    running: int = 0
    strikes: int = 0
    turns: int = 0
    answered_at: float = float("-inf")
    moved_at: float = 0
    """When an attempt last ended, or the lane last woke."""
    mean_s: float = 0
    fresh: deque[Job] = field(default_factory=deque)
    released: deque[Job] = field(default_factory=deque)

    @property
    def width(self) -> int:
        return self.narrowed_to or self.cap

    def pace(self, now: float) -> float:
        """The attempts a second that it is getting through."""
        if not self.mean_s:
            # Nothing has ended yet, so it has the benefit of the doubt, briefly.
            return FULL if now - self.moved_at < _DOUBT_S else 0
        return self.running / max(self.mean_s, now - self.moved_at, 1e-3)

    def take(self) -> Job:
        """First attempts go ahead, three to one."""
        self.turns += 1
        if self.released and not (self.fresh and self.turns % 4):
            return self.released.popleft()
        return self.fresh.popleft()

    def adapt(self, struggling: bool) -> None:
        self.strikes = self.strikes + 1 if struggling else 0
        if self.strikes >= STRIKES:
            self.narrowed_to = max(1, min(self.width, self.cap) // 2)
        elif self.narrowed_to and not struggling:
            self.narrowed_to = self.narrowed_to + 1 if self.narrowed_to + 1 < self.cap else None


class Lanes:
    """Each job admitted goes to exactly one of `begin` and `defer`, unless it is dropped.

    `begin` returns how much of the capacity the job took, which `release` must then give back.
    """

    def __init__(
        self, capacity: int, begin: Callable[[Job, Lane], int], defer: Callable[[Job], None]
    ) -> None:
        self._capacity = capacity
        self._silent_starts = 0
        self.running = 0
        self.queued = 0
        self._held_until = float("inf")
        self._begin = begin
        self._defer = defer
        self._lanes: dict[str, Lane] = {}
        self._waiting: set[Lane] = set()

    @property
    def full(self) -> bool:
        return self.queued >= FULL

    def hold_until(self, instant: float) -> None:
        """Past it another process may own the jobs, so they stay queued until it is put off."""
        self._held_until = instant

    def admit(self, job: Job, now: float) -> None:
        lane = self._lanes.get(job.work.endpoint)
        if lane is None:
            lane = self._lanes[job.work.endpoint] = Lane()
        if not lane.running:
            lane.moved_at = now
        length = len(lane.fresh) + len(lane.released)
        if not length and self._has_slot(lane, now):
            self._start(job, lane)
        elif self.queued > CROWDED and length >= lane.pace(now) and now <= self._held_until:
            self._defer(job)
        else:
            job.queued_at = now
            (lane.released if job.ticket else lane.fresh).append(job)
            self.queued += job.weight
            self._waiting.add(lane)

    def release(self, job: Job, lane: Lane, *, took_s: float, struggling: bool, now: float) -> None:
        lane.running -= 1
        self.running -= job.load
        lane.moved_at = now
        lane.mean_s += (max(took_s, 1e-3) - lane.mean_s) / 8
        if not struggling:
            lane.answered_at = now
        if struggling or lane.strikes or lane.narrowed_to:
            lane.adapt(struggling)
        self._pump(lane, now)

    def sweep(self, now: float) -> None:
        """Call several times a second. It starts what found no room, and defers what has waited."""
        if now > self._held_until:
            return
        self._silent_starts = 0
        for lane in list(self._waiting):
            self._pump(lane, now)
            keep = lane.pace(now) if self.queued > CROWDED else float("inf")
            for queue in (lane.released, lane.fresh):
                while queue and now - queue[0].queued_at > MAX_WAIT_S:
                    self._shed(queue.popleft())
                while queue and len(lane.fresh) + len(lane.released) > keep:
                    self._shed(queue.pop())
            if not (lane.fresh or lane.released):
                self._waiting.discard(lane)

    def forget_idle(self, now: float) -> list[str]:
        """Returns the endpoints whose lanes went."""
        idle = [
            endpoint
            for endpoint, lane in self._lanes.items()
            if not lane.running and lane not in self._waiting and now - lane.moved_at > IDLE_S
        ]
        for endpoint in idle:
            del self._lanes[endpoint]
        return idle

    def drop_disowned(self) -> None:
        """Forgets the queued jobs of partitions given up. Their next owner reads them again."""
        for lane in self._waiting:
            for queue in (lane.fresh, lane.released):
                jobs = list(queue)
                queue.clear()
                queue.extend(job for job in jobs if job.window.owned)
                self.queued -= sum(job.weight for job in jobs if not job.window.owned)

    def _has_slot(self, lane: Lane, now: float) -> bool:
        if lane.running >= min(lane.width, lane.cap) or now > self._held_until:
            return False
        if now - lane.answered_at < PROMPT_S:
            ceiling = _RESERVED_CEILING if lane.running < _RESERVED_SLOTS else _PROMPT_CEILING
        elif not lane.running:
            ceiling = _FIRST_SLOT_CEILING
        else:
            self._silent_starts += 1
            ceiling = _SILENT_CEILING * (self._silent_starts <= _SILENT_STARTS)
        return self.running < ceiling * self._capacity

    def _pump(self, lane: Lane, now: float) -> None:
        while (lane.fresh or lane.released) and self._has_slot(lane, now):
            job = lane.take()
            self.queued -= job.weight
            self._start(job, lane)

    def _start(self, job: Job, lane: Lane) -> None:
        job.load = self._begin(job, lane)
        if job.load:
            lane.running += 1
            self.running += job.load

    def _shed(self, job: Job) -> None:
        self.queued -= job.weight
        self._defer(job)
