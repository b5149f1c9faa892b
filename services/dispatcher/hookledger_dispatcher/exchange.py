"""How one request ended. A receiver's failure is one of these values, never an exception."""

from msgspec import Struct

from hookledger_common.reasons import Reason


class Answered(Struct, frozen=True):
    """The receiver gave a final status. What became of the body afterwards does not matter.

    `headers` is the final header block as lines ending in CRLF, without the status line and
    without Set-Cookie. It and `body` are raw bytes, each cut off after 16 KiB.
    """

    status: int
    headers: bytes
    body: bytes


class Unreachable(Struct, frozen=True):
    """No answer came. `error` holds none of the URL's secrets, and never a blocked address."""

    reason: Reason
    error: str


class StaleConnection(Struct, frozen=True):
    """A pooled connection turned out dead. The receiver may have the request, at most once."""


Exchange = Answered | Unreachable | StaleConnection
