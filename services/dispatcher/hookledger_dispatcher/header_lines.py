"""A request's header lines, in the form that libcurl takes."""

import re
from string import ascii_lowercase, ascii_uppercase

USER_AGENT = b"user-agent: Hookledger"

# One pass that leaves a single spelling of each letter, blank and line break to search for.
_FOLD = bytes.maketrans(f"{ascii_uppercase}\t\r\0".encode(), f"{ascii_lowercase} \n\n".encode())
_WITHOUT_VALUE = re.compile(rb"^([^:]*):[ \t]*$")


def header_lines(headers: list[bytes], credentials: bytes | None) -> list[bytes]:
    """Raises ValueError on a line break, which libcurl would send as the start of a new header."""
    block = b"\n".join([b"", *headers, b""]).translate(_FOLD)
    if block.count(b"\n") != len(headers) + 1:
        raise ValueError("A request header contains a line break or a NUL.")
    # To libcurl, `name:` means "leave this header out" and `name;` means "send it empty".
    if block.find(b":\n") >= 0 or block.find(b" \n") >= 0:
        headers = [_WITHOUT_VALUE.sub(rb"\1;", line) for line in headers]
    lines = [*headers, b"expect:"]
    if block.find(b"\nuser-agent:") < 0:
        lines.append(USER_AGENT)
    if credentials is not None and block.find(b"\nauthorization:") < 0:
        lines.append(b"authorization: Basic " + credentials)
    return lines
