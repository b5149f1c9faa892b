"""Keeps the start of a response, in bounded memory, as libcurl hands it over."""

from hookledger_dispatcher.exchange import Answered

KEPT_BYTES = 16 * 1024


class ResponseReader:
    """Reusable. `on_header` and `on_body` run inside libcurl, so they must never raise."""

    __slots__ = ("_body", "_headers", "_in_block", "has_final_status")

    def __init__(self) -> None:
        self._headers = bytearray()
        self._body = bytearray()
        self.reset()

    @property
    def headers_ended(self) -> bool:
        return self.has_final_status and not self._in_block

    def reset(self) -> None:
        self._headers.clear()
        self._body.clear()
        self._in_block = self.has_final_status = False

    def on_header(self, line: bytes) -> None:
        """Takes one whole line. libcurl has already joined a folded header into one."""
        if not self._in_block:
            # A block opens with its status line. Lines after the final block are trailers.
            if not self.has_final_status:
                self._in_block = True
                self.has_final_status = not line[len(b"HTTP/1.1") :].lstrip().startswith(b"1")
        elif not (line := line.rstrip(b"\r\n")):
            self._in_block = False
        elif (
            self.has_final_status
            and len(self._headers) < KEPT_BYTES
            and line.lstrip()[:10].lower() != b"set-cookie"
        ):
            self._headers += line[:KEPT_BYTES] + b"\r\n"

    def on_body(self, chunk: bytes) -> int | None:
        """Returns 0, which ends the transfer, once there is no room for more."""
        self._body += chunk
        return 0 if len(self._body) >= KEPT_BYTES else None

    def answer(self, status: int) -> Answered:
        return Answered(status, bytes(self._headers)[:KEPT_BYTES], bytes(self._body)[:KEPT_BYTES])
