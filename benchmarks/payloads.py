"""Order-shaped JSON of an exact size, carrying a number that the receiver can find cheaply."""

import json
import random

MIN_BYTES = 256
_MARK = b"bench-"
_DIGITS = 10
# Wider than any compressor's window in the sender, so that reusing a body saves it nothing.
_POOL_BYTES = 4 * 1024 * 1024
_WORDS = (
    "amber basket canvas copper cotton desk folding garden glass kettle lamp large linen maple "
    "mug notebook olive pocket ribbed shelf slate small steel stool teapot travel walnut wool"
)


class Payloads:
    def __init__(self, size_bytes: int) -> None:
        chance = random.Random(0)
        self._pool = [_order(chance, size_bytes) for _ in range(max(8, _POOL_BYTES // size_bytes))]

    def numbered(self, number: int) -> bytes:
        rest = self._pool[number % len(self._pool)]
        return b'{"reference":"%b%0*d",%b' % (_MARK, _DIGITS, number, rest)


def number_in(payload: bytes) -> int:
    """Survives a sender that reformats the JSON. Raises ValueError if there is no number."""
    start = payload.index(_MARK) + len(_MARK)
    return int(payload[start : start + _DIGITS])


def _order(chance: random.Random, size_bytes: int) -> bytes:
    """Everything that follows the reference."""
    words = _WORDS.split()
    items: list[object] = []
    order = {
        "id": f"ord_{chance.getrandbits(96):024x}",
        "createdAt": 1_800_000_000 + chance.randrange(10**7),
        "customer": {
            "id": f"cus_{chance.getrandbits(64):016x}",
            "email": f"{'.'.join(chance.sample(words, 2))}@example.com",
        },
        "paid": chance.random() < 0.9,
        "items": items,
        "note": "",
    }
    size_bytes -= len(b'"reference":"",' + _MARK) + _DIGITS
    room = size_bytes - len(_compact(order))
    while True:
        item = {
            "sku": f"{chance.getrandbits(40):010X}",
            "title": " ".join(chance.sample(words, 3)),
            "quantity": chance.randint(1, 9),
            "price": {"amount": chance.randint(99, 49_999), "currency": "EUR"},
        }
        room -= len(_compact(item)) + 1
        if room < 0:
            break
        items.append(item)
    room = size_bytes - len(_compact(order))
    order["note"] = " ".join(chance.choices(words, k=room))[:room]
    return _compact(order)[1:]


def _compact(value: object) -> bytes:
    return json.dumps(value, separators=(",", ":")).encode()
