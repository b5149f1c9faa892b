"""Instants are whole milliseconds since the epoch, everywhere but in the API."""

import time
from datetime import UTC, datetime, timedelta

DAY_MS = 86_400_000
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MILLISECOND = timedelta(milliseconds=1)


def now_ms() -> int:
    return time.time_ns() // 1_000_000


def to_datetime(at_ms: int) -> datetime:
    return _EPOCH + _MILLISECOND * at_ms


def to_ms(instant: datetime) -> int:
    return (instant - _EPOCH) // _MILLISECOND
