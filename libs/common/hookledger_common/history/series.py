"""Names each combination of the labels that lists filter by. It does no input or output.

Rows of one series differ in nothing that a filter can see, but for time, tags and a delivery's
state. The number is a hash, so every process gives the same one without asking another. From the
top, it has 12 bits for the app, 44 for the labels, and 7 that are left zero for a tally's use.
"""

import hashlib
from functools import lru_cache

import msgspec

LABELS = ("app", "endpoint", "kind", "type", "channels", "context", "publisher", "endpoints")
OUTCOME_LABELS = ("status", "reason", "trigger", "code")
"""An attempt's series covers these too, since they never change."""
SPARE_BITS = 7
_APP_SHIFT = 51


@lru_cache(maxsize=2**15)
def series_of(app: str, *labels: object) -> int:
    below_app = _hash(labels, app) >> (64 - _APP_SHIFT + SPARE_BITS) << SPARE_BITS
    return series_range(app)[0] | below_app


def series_range(app: str) -> tuple[int, int]:
    """The first and last cell of a range that has all of this app's, and few others'."""
    top = _hash(app) >> (_APP_SHIFT + 1)
    return top << _APP_SHIFT, ((top + 1) << _APP_SHIFT) - 1


def _hash(*values: object) -> int:
    return int.from_bytes(hashlib.blake2b(msgspec.msgpack.encode(values), digest_size=8).digest())
