"""What a list or a count asks for. It does no input or output."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import reduce

from hookledger_common.config import Config
from hookledger_common.ids import END_OF_TIME
from hookledger_common.mongo import Document

Test = Callable[[Document], bool]
"""Judges a row, or the labels that a series of rows shares."""


@dataclass(frozen=True)
class Period:
    start_ms: int = 0
    end_ms: int = END_OF_TIME
    """The first millisecond after it."""

    def __bool__(self) -> bool:
        return self.start_ms < self.end_ms

    def __and__(self, other: "Period") -> "Period":
        return Period(max(self.start_ms, other.start_ms), min(self.end_ms, other.end_ms))


@dataclass(frozen=True)
class Search:
    """A row must meet every field that is set."""

    app: str | None = None
    endpoint: str | None = None
    message: str | None = None
    tag: str | None = None
    period: Period = Period()
    statuses: Collection[str] | None = None
    kind: str | None = None
    reason: str | None = None
    channel: str | None = None
    context: str | None = None
    event_types: Collection[str] | None = None
    event_type_part: str | None = None
    trigger: str | None = None
    status_code_class: int | None = None
    without_jobs: bool = False

    def test(self, config: Config) -> Test:
        """For the labels: all but `message`, `tag` and `period`."""
        part = (self.event_type_part or "").casefold()
        tests: list[tuple[object, Test]] = [
            (self.app, lambda row: row["app"] == self.app),
            (self.endpoint, lambda row: row.get("endpoint") == self.endpoint),
            (self.without_jobs or None, lambda row: "kind" not in row),
            (self.statuses, lambda row: row["status"] in (self.statuses or ())),
            (self.kind, lambda row: kind_of(row, config) == self.kind),
            (self.reason, lambda row: row.get("reason") == self.reason),
            (self.channel, lambda row: self.channel in row.get("channels", ())),
            (self.context, lambda row: row.get("context", "default") == self.context),
            (self.event_types, lambda row: row["type"] in (self.event_types or ())),
            (self.event_type_part, lambda row: part in row["type"].casefold()),
            (self.trigger, lambda row: row["trigger"] == self.trigger),
            (self.status_code_class, lambda r: r["code"] // 100 * 100 == self.status_code_class),
        ]
        chosen = [test for value, test in tests if value is not None]
        return reduce(_both, chosen) if chosen else bool


def _both(one: Test, other: Test) -> Test:
    return lambda row: one(row) and other(row)


def kind_of(labels: Document, config: Config) -> str | None:
    """A delivery is of its endpoint's kind. A row that has no endpoint names its own."""
    endpoint = config.endpoints.get(labels.get("endpoint", ""))
    return endpoint.kind if endpoint else labels.get("kind")
