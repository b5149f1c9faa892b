"""What has been folded in memory and is not yet in MongoDB. It does no input or output."""

from collections import OrderedDict, defaultdict
from dataclasses import dataclass, field

from hookledger_common.events import (
    AttemptFinished,
    DeliveryDeferred,
    JobReleased,
    JobReported,
    MessageAccepted,
    PayloadExpunged,
    PublishRefused,
    ResponseExpunged,
)
from hookledger_common.history import rows
from hookledger_common.history.job_rows import job_row
from hookledger_common.history.rows import Step
from hookledger_common.kafka.records import first_position
from hookledger_common.mongo import Document
from hookledger_query.stream import Gulp, Place

Steps = list[tuple[Step | JobReported | JobReleased, int]]


@dataclass(slots=True)
class Fresh:
    """A delivery that has no row yet, as far as this fold knows."""

    row: Document
    steps: Steps
    since: Place


@dataclass
class Writes:
    messages: list[Document] = field(default_factory=list)
    fresh: list[Fresh] = field(default_factory=list)
    steps: defaultdict[str, Steps] = field(default_factory=lambda: defaultdict(list))
    """For the deliveries that have a row."""
    payloads: list[PayloadExpunged] = field(default_factory=list)
    responses: list[ResponseExpunged] = field(default_factory=list)
    refusals: list[PublishRefused] = field(default_factory=list)
    size: int = 0


class Batch:
    """Holds a new delivery until its first outcome, so that it costs one insert and no update."""

    def __init__(self) -> None:
        self.writes = Writes()
        self.held: OrderedDict[str, Fresh] = OrderedDict()

    def fold(self, gulp: Gulp, before: Place) -> None:
        self.writes.size += gulp.size
        for event in gulp.accepted:
            if isinstance(event, MessageAccepted):
                self._accept(event, gulp.offset, before)
            elif isinstance(event, PayloadExpunged):
                self.writes.payloads.append(event)
            elif isinstance(event, PublishRefused):
                self.writes.refusals.append(event)
        for position, step in enumerate(gulp.steps, first_position(gulp.offset)):
            if isinstance(step, ResponseExpunged):
                self.writes.responses.append(step)
                continue
            if isinstance(step, JobReported) and step.number == 1:
                self.writes.fresh.append(Fresh(job_row(step), [(step, position)], before))
                continue
            fresh = self.held.get(step.delivery)
            if not isinstance(step, DeliveryDeferred):
                (fresh.steps if fresh else self.writes.steps[step.delivery]).append(
                    (step, position)
                )
            if fresh and isinstance(step, AttemptFinished | DeliveryDeferred):
                self.writes.fresh.append(self.held.pop(step.delivery))

    def take(self, *, hold: int, since_ms: int) -> Writes:
        """What to write now. Keeps at most `hold` deliveries, and none from before `since_ms`."""
        writes, self.writes = self.writes, Writes()
        while (oldest := self.oldest()) and (len(self.held) > hold or oldest.as_of_ms < since_ms):
            writes.fresh.append(self.held.popitem(last=False)[1])
        return writes

    def oldest(self) -> Place | None:
        """From where the held deliveries would have to be read again."""
        return next(iter(self.held.values())).since if self.held else None

    def _accept(self, message: MessageAccepted, offset: int, before: Place) -> None:
        self.writes.messages.append(rows.message_row(message, offset))
        for row in rows.delivery_rows(message):
            if row["_id"] not in self.held:
                self.held[row["_id"]] = Fresh(row, [], before)
