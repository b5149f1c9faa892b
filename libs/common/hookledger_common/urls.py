"""Endpoint URLs: what is saved, what is dialled, and what may be shown.

`urllib.parse.urlsplit` is not used because it drops tabs, line breaks and an empty query, and a
receiver is promised the path and query as given.
"""

import re
import socket
from base64 import b64encode
from dataclasses import dataclass, field
from ipaddress import IPv6Address
from urllib.parse import unquote, unquote_plus, unquote_to_bytes

import idna

MASK = "***"

_DEFAULT_PORTS = {"http": 80, "https": 443}
_URL = re.compile(
    r"(?P<scheme>https?)://(?:(?P<userinfo>[^/?#\\]*)@)?"
    r"(?P<host>\[[^/?#\]]*\]|[^/?#:]*)(?::(?P<port>[^/?#]*))?"
    r"(?P<path>/[^?#]*)?(?P<query>\?[^#]*)?(?:#(?P<fragment>.*))?",
    re.IGNORECASE | re.ASCII,
)
# A colon alone does not make a scheme: `localhost:9000` and `user:password@host` have none.
_SCHEME = re.compile(r"[a-z][a-z0-9+.-]*:/|mailto:|https?(:|//)", re.IGNORECASE)
_UNSENDABLE = re.compile(r"[\s\x00-\x1f\x7f-\x9f\ud800-\udfff]")
_NAME = re.compile(r"(?:[a-z0-9_-]{1,63}\.)*[a-z0-9_-]{1,63}")
_NUMBER = re.compile(r"[0-9]+|0x[0-9a-f]*")
# Matched on any host, since a chat endpoint may sit behind a relay.
_CHAT_TOKEN = re.compile(
    r"(?:/services/T[^/]*/B[^/]*|/triggers/[TE][^/]*/[^/]+|/workflows/T[^/]*/[^/]+/[^/]+"
    r"|/api(?:/v[0-9]+)?/webhooks/[0-9]+)/([^/]+)"
)
_LAST_SEGMENT = re.compile(r"/([^/]++)/*+$")
# An item with no value counts as one: `?s3cret` is a common way to pass a token, in Base64 too.
_QUERY_VALUE = re.compile(r"[?&](?:[^&=]*=(?!=*+(?:&|$)))?([^&]*)")


class InvalidUrl(ValueError):
    """The message names the fault and the fix, and quotes no part of the URL."""


@dataclass(frozen=True, slots=True)
class Target:
    """Where a request goes.

    `host` is ASCII: an IDNA 2008 name, or an address in its usual form, without brackets.
    `credentials` is the Base64 text that follows `Basic` in an Authorization header.
    """

    scheme: str
    host: str
    port: int
    request_target: bytes = field(repr=False)
    credentials: bytes | None = field(default=None, repr=False)


def normalise_url(text: str, *, add_scheme: bool) -> str:
    """The URL to save. Only the scheme and the host can differ from what was typed."""
    url = text.strip()
    if add_scheme and not _SCHEME.match(url):
        url = "https://" + url.removeprefix("//")
    parse_target(url)
    parts = _split(url)
    # Letter by letter: `str.lower` gives a final sigma its own form, which is another host.
    host = "".join(map(str.lower, parts["host"]))
    before_host = url[parts.end("scheme") : parts.start("host")]
    return parts["scheme"].lower() + before_host + host + url[parts.end("host") :]


def parse_target(url: str) -> Target:
    parts = _split(url)
    scheme = parts["scheme"].lower()
    return Target(
        scheme=scheme,
        port=_DEFAULT_PORTS[scheme] if parts["port"] is None else _port(parts["port"]),
        host=_host(parts["host"]),
        request_target=((parts["path"] or "/") + (parts["query"] or "")).encode(),
        credentials=_basic(parts["userinfo"]) if parts["userinfo"] else None,
    )


def mask_url(url: str, *, chat: bool = False) -> str:
    """The URL to show. An invalid one is masked whole, as its secrets could be anywhere.

    A `chat` URL's path ends in its token, even where its shape is not Slack's or Discord's.
    """
    try:
        parse_target(url)
    except InvalidUrl:
        return url and MASK
    for start, end in reversed(_secret_spans(_split(url), chat)):
        url = url[:start] + MASK + url[end:]
    return url


def url_secrets(url: str, *, chat: bool = False) -> tuple[str, ...]:
    """What `mask_url` hides, in each form that a receiver might echo.

    Longest first, so that replacing them in turn leaves no remnant of one that contains another.
    """
    try:
        credentials = parse_target(url).credentials
    except InvalidUrl:
        return (url,) if url else ()
    parts = _split(url)
    typed = [url[start:end] for start, end in _secret_spans(parts, chat)]
    if credentials:
        typed += parts["userinfo"].split(":", 1)
    forms = {form for text in typed for form in (text, unquote(text), unquote_plus(text))}
    if credentials:
        forms.add(credentials.decode())
    return tuple(sorted(forms - {""}, key=lambda form: (-len(form), form)))


def _split(url: str) -> re.Match[str]:
    if _UNSENDABLE.search(url):
        raise InvalidUrl(
            "The URL contains a space or an unprintable character. "
            "Remove it or percent-encode it, as in %20."
        )
    parts = _URL.fullmatch(url)
    if parts is None:
        raise InvalidUrl("The URL is not an HTTP one. Start it with https:// or http://.")
    return parts


def _port(text: str) -> int:
    if not re.fullmatch("[0-9]{1,5}", text) or not 1 <= int(text) <= 65535:
        raise InvalidUrl(
            "The URL's port is not a number from 1 to 65535. Correct it, put an IPv6 address "
            "in brackets, and percent-encode any /, ? or # in a password."
        )
    return int(text)


def _host(text: str) -> str:
    if not text:
        raise InvalidUrl("The URL has no host. Write it as in https://example.com/hook.")
    try:
        if text.startswith("[") and text.endswith("]") and "%" not in text:
            return str(IPv6Address(text[1:-1]))
        host = text.lower() if text.isascii() else idna.encode(text, uts46=True).decode()
        name = host.removesuffix(".")
        if _NAME.fullmatch(name) and len(name) <= 253:
            # As in browsers and libcurl, `2130706433` and `0x7f.1` are addresses, not names.
            is_address = _NUMBER.fullmatch(name.rpartition(".")[2])
            return socket.inet_ntoa(socket.inet_aton(name)) if is_address else host
    except (ValueError, OSError):
        pass
    raise InvalidUrl(
        "The URL's host is neither a valid name nor an IP address. "
        "Check it for doubled dots and stray characters."
    )


def _basic(userinfo: str) -> bytes:
    user, _, password = userinfo.partition(":")
    return b64encode(unquote_to_bytes(f"{user}:{password}"))


def _secret_spans(parts: re.Match[str], chat: bool) -> list[tuple[int, int]]:
    """In order, and never overlapping."""
    spans = [parts.span("userinfo")]
    in_path = _LAST_SEGMENT if chat and not _CHAT_TOKEN.search(parts["path"] or "") else _CHAT_TOKEN
    for pattern, part in ((in_path, "path"), (_QUERY_VALUE, "query")):
        spans += (found.span(1) for found in pattern.finditer(parts.string, *parts.span(part)))
    spans.append(parts.span("fragment"))
    return [(start, end) for start, end in spans if start < end]
