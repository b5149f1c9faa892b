"""A request's header lines, in the form that libcurl takes."""

import re

USER_AGENT = b"user-agent: Hookledger"

_WITHOUT_VALUE = re.compile(rb"^([^:]*):[ \t]*$")


def header_lines(headers: list[bytes], credentials: bytes | None) -> list[bytes]:
    """Raises ValueError on a line break, which libcurl would send as the start of a new header."""
    block = b"\n".join([b"", *headers, b""]).lower()
    if block.count(b"\n") != len(headers) + 1 or b"\r" in block or b"\0" in block:
        raise ValueError("A request header contains a line break or a NUL.")
    # libcurl takes `name:` to mean "leave this header out", and `name;` to mean "send it empty".
    lines = [
        _WITHOUT_VALUE.sub(rb"\1;", line) if line[-1:] in b": \t" else line for line in headers
    ]
    lines.append(b"expect:")
    if b"\nuser-agent:" not in block:
        lines.append(USER_AGENT)
    if credentials is not None and b"\nauthorization:" not in block:
        lines.append(b"authorization: Basic " + credentials)
    return lines
