"""What a run measured."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Self

from benchmarks.peers import YARDSTICK


@dataclass(frozen=True)
class Usage:
    cpu_seconds: float
    peak_bytes: int


@dataclass(frozen=True)
class Latency:
    p50_ms: float
    p99_ms: float

    @classmethod
    def of(cls, seconds: Iterable[float]) -> Self:
        """By nearest rank, so each figure is one that a delivery really took."""
        ranked = sorted(seconds)
        return cls(*(1000 * ranked[math.ceil(len(ranked) * p / 100) - 1] for p in (50, 99)))


@dataclass(frozen=True)
class Result:
    """A run that counts. `figure` is a latency, or else deliveries a second."""

    name: str
    deliveries: int
    figure: float | Latency
    # From the last arrival until the history was seen complete. None if it was not checked.
    history_seconds: float | None = None
    usage: dict[str, Usage] = field(default_factory=dict)
    # The mean of the yardsticks taken just before and just after.
    yardstick: float = YARDSTICK

    @property
    def merit(self) -> float:
        return (
            -self.figure.p99_ms
            if isinstance(self.figure, Latency)
            else self.figure / self.yardstick
        )
