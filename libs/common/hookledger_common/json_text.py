"""The checks that every JSON body passes before it is parsed."""

import codecs
import re
from itertools import accumulate

from hookledger_common.errors import Invalid

_ESCAPE = re.compile(rb"\\.", re.DOTALL)
_NOT_BRACKETS = bytes(set(range(256)) - set(b"[]{}"))
_STEP = dict.fromkeys(b"[{", 1) | dict.fromkeys(b"]}", -1)


def checked_text(body: bytes) -> bytes:
    """The body without a byte-order mark. Raises `Invalid` if it is not UTF-8."""
    try:
        body.decode()
    except UnicodeDecodeError as error:
        raise Invalid(f"Send UTF-8: byte {error.start} is not.", "body") from None
    return body.removeprefix(codecs.BOM_UTF8)


def nests_deeper(json: bytes, limit: int) -> bool:
    if json.count(b"[") + json.count(b"{") <= limit:
        return False
    outside_strings = b"".join(_ESCAPE.sub(b"", json).split(b'"')[::2])
    brackets = outside_strings.translate(None, _NOT_BRACKETS)
    return max(accumulate(map(_STEP.__getitem__, brackets)), default=0) > limit
