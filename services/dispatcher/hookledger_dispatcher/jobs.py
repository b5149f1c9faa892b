"""Work that this process has taken on, and how far through its partition it is."""

from dataclasses import dataclass

from aiokafka import TopicPartition

from hookledger_common.events import DeliveryDue, MessageAccepted, Work
from hookledger_common.ids import delivery_id

_WEIGHT_BYTES = 16 * 1024


class Window:
    """The records of one partition that are read but not finished."""

    def __init__(self, attempts: TopicPartition) -> None:
        self.attempts = attempts
        """Where their attempts are recorded."""
        self.owned = True
        """False once the partition has been given up. Nothing new may start then."""
        self._open: dict[int, list[int]] = {}

    def open(self, offset: int, jobs: int, checkpoint: int) -> None:
        """`checkpoint` is an `attempts` offset from before any owner first read this record."""
        if jobs:
            self._open[offset] = [jobs, checkpoint]

    def finish(self, offset: int) -> None:
        """Call once a job's closing event is durable, and never before."""
        entry = self._open[offset]
        entry[0] -= 1
        if not entry[0]:
            del self._open[offset]

    def oldest(self) -> tuple[int, int] | None:
        """The offset and checkpoint from which another owner would have to resume."""
        return next(((offset, entry[1]) for offset, entry in self._open.items()), None)


@dataclass(slots=True)
class Job:
    work: Work
    delivery: str
    source: int
    ticket: int
    """0 unless the scheduler released it."""
    weight: int
    """Its share of memory: 1, and 1 more for each 16 KiB of payload."""
    window: Window
    not_before_ms: int = 0
    queued_at: float = 0
    load: int = 0
    """Its share while it is being sent."""


def jobs_of(event: MessageAccepted | DeliveryDue, source: int, window: Window) -> list[Job]:
    if isinstance(event, DeliveryDue):
        work = event.work
        size = len(work.payload) if isinstance(work.payload, bytes) else work.payload.size
        delivery = delivery_id(work.message, work.endpoint)
        return [Job(work, delivery, source, event.ticket, 1 + size // _WEIGHT_BYTES, window)]
    weight = 1 + len(event.payload) // _WEIGHT_BYTES
    return [
        Job(
            event.work_for(endpoint),
            delivery_id(event.id, endpoint),
            source,
            0,
            weight,
            window,
            event.deliver_at_ms or 0,
        )
        for endpoint in event.endpoints
    ]
