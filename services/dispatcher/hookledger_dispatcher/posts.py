"""What a chat post says, and how text is made to fit. It does no input or output."""

import re
from bisect import bisect_right
from dataclasses import dataclass
from itertools import accumulate
from urllib.parse import quote

import msgspec

_MAX_LINK = 1000
_EXCERPT_BYTES = 8 * 1024
_LINK = re.compile(r"https?://[^/?#\s]\S*", re.IGNORECASE)
_MARKUP_IN_LINK = re.compile(r'[<>|`"\\\x00-\x1f\x7f]')

Escapes = dict[int, str]
IN_CODE: Escapes = {ord("`"): "`\N{ZERO WIDTH SPACE}"}
"""Keeps a run of backticks from closing the code block that it is in."""


class _Fields(msgspec.Struct):
    """Raw, so that the rest of a large payload is passed over and never built."""

    title: msgspec.Raw = msgspec.Raw()
    link: msgspec.Raw = msgspec.Raw()
    summary: msgspec.Raw = msgspec.Raw()


@dataclass(frozen=True, slots=True)
class Post:
    """Nothing here is escaped yet. All but `title` may be empty."""

    title: str
    link: str = ""
    summary: str = ""
    excerpt: str = ""
    """The start of a payload that has none of the other three."""


def read_post(event_type: str, payload: bytes) -> Post:
    """Never raises: a raw payload may be any bytes."""
    try:
        fields = msgspec.json.decode(payload, type=_Fields)
        title, link, summary = map(_text, (fields.title, fields.link, fields.summary))
    except (ValueError, RecursionError):
        title = link = summary = ""
    link = _checked_link(link)
    if title or link or summary:
        return Post(" ".join(title[:_EXCERPT_BYTES].split()) or event_type, link, summary)
    return Post(event_type, excerpt=payload[:_EXCERPT_BYTES].decode(errors="replace").strip())


def fit(text: str, limit: int, escapes: Escapes) -> str:
    """Escaped, and at most `limit` wide. A cut never falls inside an escape."""
    whole = text[: limit + 1].translate(escapes)
    if width(whole) <= limit:
        return whole
    ends = list(accumulate(width(letter.translate(escapes)) for letter in text[:limit]))
    return text[: bisect_right(ends, limit - 1)].translate(escapes) + "…"


def width(text: str) -> int:
    """In UTF-16 units: an emoji counts twice, so text fits whichever way a provider counts."""
    return len(text.encode("utf-16-le")) // 2


def _text(field: msgspec.Raw) -> str:
    json = bytes(field)
    return msgspec.json.decode(json, type=str).strip() if json.startswith(b'"') else ""


def _checked_link(link: str) -> str:
    """One that is too long is left out, since a shortened one would lead somewhere else."""
    if len(link) > _MAX_LINK or not _LINK.fullmatch(link):
        return ""
    link = _MARKUP_IN_LINK.sub(lambda found: quote(found[0]), link)
    return link if width(link.replace("&", "&amp;")) <= _MAX_LINK else ""
