"""The headers of a publish request that the log keeps. None of them can hold a credential."""

from collections.abc import Mapping

# Stored messages hold the values in this order, so a new name goes last.
_OF_ACCEPTED = (b"content-type", b"user-agent", b"idempotency-key", b"x-request-id", b"traceparent")
_OF_REFUSED = (
    *_OF_ACCEPTED,
    *(b"content-length", b"content-encoding", b"x-forwarded-for"),
    *(b"ce_specversion", b"ce_id", b"ce_source", b"ce_type", b"ce_app"),
)
_VALUE_BYTES = 128


def pack(headers: Mapping[bytes, bytes]) -> bytes:
    """Values alone, since every accepted message carries them. HTTP allows no line break in one."""
    return b"\n".join([headers.get(name, b"")[:_VALUE_BYTES] for name in _OF_ACCEPTED])


def unpack(packed: bytes) -> dict[str, str]:
    return allowed(dict(zip(_OF_ACCEPTED, packed.split(b"\n"), strict=False)))


def allowed(headers: Mapping[bytes, bytes]) -> dict[str, str]:
    return {
        name.decode(): value[:_VALUE_BYTES].decode(errors="replace")
        for name in _OF_REFUSED
        if (value := headers.get(name))
    }
