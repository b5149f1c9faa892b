"""Prefixed ids that sort by time: 11 hex digits of milliseconds, then 16 that make it unique."""

import hashlib
import secrets

_TIME_DIGITS = 11
_TAIL_DIGITS = 16
_DIGITS = _TIME_DIGITS + _TAIL_DIGITS
END_OF_TIME = 16**_TIME_DIGITS - 1
"""The last millisecond that an id can hold."""


class IdSource:
    """Makes ids that keep their order within a millisecond."""

    def __init__(self, prefix: str) -> None:
        self._prefix = prefix
        self._at_ms = -1
        self._head = ""
        self._tail = 0

    def next(self, at_ms: int) -> str:
        if at_ms != self._at_ms:
            self._at_ms = at_ms
            self._head = first_id_at(self._prefix, at_ms)
            self._tail = secrets.randbits(63)
        self._tail += 1
        return f"{self._head}{self._tail:016x}"


def new_id(prefix: str, at_ms: int) -> str:
    return IdSource(prefix).next(at_ms)


def first_id_at(prefix: str, at_ms: int) -> str:
    """Sorts before every id made at `at_ms` or later, and after every earlier one."""
    return f"{prefix}_{min(max(at_ms, 0), END_OF_TIME):011x}"


def id_for_position(prefix: str, at_ms: int, source: str, offset: int) -> str:
    """The same id whenever the same record is read, in the order of the offsets."""
    origin = hashlib.sha256(source.encode()).hexdigest()[:8]
    return f"{first_id_at(prefix, at_ms)}{origin}{offset % 2**32:08x}"


def id_for_key(prefix: str, at_ms: int, key: str) -> str:
    """The same id for the same instant and key."""
    return first_id_at(prefix, at_ms) + hashlib.sha256(key.encode()).hexdigest()[:_TAIL_DIGITS]


def time_of(id_: str) -> int:
    start = id_.index("_") + 1
    return int(id_[start : start + _TIME_DIGITS], 16)


def deliveries_of(message_id: str) -> str:
    """What the ids of all this message's deliveries start with."""
    return "dlv" + message_id[3:]


def delivery_id(message_id: str, endpoint_id: str) -> str:
    """Derived, so that a message appended twice still has one delivery an endpoint."""
    return f"dlv{message_id[3:]}{endpoint_id[-_TAIL_DIGITS:]}"


def message_of(delivery: str) -> str:
    return "msg" + delivery[3 : 4 + _DIGITS]
