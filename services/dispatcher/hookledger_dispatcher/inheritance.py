"""What earlier owners of a partition did with the records that they left unfinished."""

from collections import defaultdict
from collections.abc import Iterator

from hookledger_common.events import AttemptAbandoned, AttemptEvent, AttemptStarted, Progress
from hookledger_dispatcher.jobs import Job

Key = tuple[int, str]


class Inheritance:
    """A fold of `attempts` from the checkpoint. It forgets each record as that is read."""

    def __init__(self, offset: int) -> None:
        self.last_source = offset - 1
        """No earlier owner is known to have read past this record."""
        self._offset = offset
        self._closed: defaultdict[int, set[str]] = defaultdict(set)
        self._started: dict[Key, AttemptStarted] = {}
        self._parked: dict[Key, Job] = {}

    @property
    def unsettled(self) -> bool:
        """Whether an earlier owner may still be making an attempt."""
        return bool(self._started or self._parked)

    def fold(self, event: AttemptEvent) -> None:
        if not isinstance(event, Progress) or event.source < self._offset:
            return
        self.last_source = max(self.last_source, event.source)
        key = (event.source, event.delivery)
        if isinstance(event, AttemptStarted):
            if event.delivery not in self._closed.get(event.source, ()):
                self._started[key] = event
        elif isinstance(event, AttemptAbandoned):
            if key in self._started and self._started[key].id == event.id:
                del self._started[key]
        else:
            self._started.pop(key, None)
            self._closed[event.source].add(event.delivery)

    def follow(self, event: AttemptEvent) -> None:
        """Folds a later event, if it concerns an attempt that was left running."""
        if isinstance(event, Progress):
            key = (event.source, event.delivery)
            if key in self._started or key in self._parked:
                self.fold(event)

    def undone(self, source: int, jobs: list[Job]) -> list[Job]:
        closed = self._closed.pop(source, ())
        return [job for job in jobs if job.delivery not in closed]

    def park(self, job: Job) -> bool:
        """Holds the job, if an earlier owner left an attempt at it running."""
        key = (job.source, job.delivery)
        if key in self._started and key not in self._parked:
            self._parked[key] = job
            return True
        return False

    def settle(self, silent_before_ms: int) -> Iterator[tuple[Job, AttemptStarted | bool]]:
        """Gives up each parked job whose fate is known.

        With it comes the start that passed its deadline, or else whether the job was closed.
        """
        for key, job in list(self._parked.items()):
            start = self._started.get(key)
            if start is None:
                del self._parked[key]
                yield job, job.delivery in self._closed.get(job.source, ())
            elif start.deadline_ms < silent_before_ms:
                del self._parked[key], self._started[key]
                yield job, start
