"""Checks email addresses and the URL of a mail server."""

import re
from dataclasses import dataclass, field
from urllib.parse import unquote, urlsplit

_PORTS = {"smtp": 25, "smtp+starttls": 587, "smtps": 465}
_ADDRESS = re.compile(r"[\w'+=#&-]+(\.[\w'+=#&-]+)*@[A-Za-z0-9-]+(\.[A-Za-z0-9-]+)*", re.ASCII)
_MAX_ADDRESS = 254


@dataclass(frozen=True)
class MailServer:
    host: str
    port: int
    tls: bool
    starttls: bool | None
    """None means whenever the server offers it."""
    username: str | None
    password: str | None = field(repr=False)


def clean_address(text: str) -> str:
    address = text.strip()
    if len(address) > _MAX_ADDRESS or not _ADDRESS.fullmatch(address):
        raise ValueError("Give one address in ASCII and without a name, such as ops@example.com.")
    return address


def parse_smtp_url(url: str) -> MailServer:
    """The error never quotes the URL, which may hold a password."""
    try:
        parts = urlsplit(url)
        host, port = (parts.hostname or "").encode("idna").decode(), parts.port
        if not host or parts.path.strip("/") or parts.query or parts.fragment:
            raise ValueError
        usual_port = _PORTS[parts.scheme]
    except (ValueError, KeyError):
        raise ValueError(
            "Use smtp://, smtp+starttls:// or smtps://, then user:password@host:port, "
            "with the user and password percent-encoded."
        ) from None
    tls = parts.scheme == "smtps"
    # A password never travels in the clear.
    upgrades = True if parts.scheme == "smtp+starttls" or parts.username else None
    return MailServer(
        host,
        port or usual_port,
        tls,
        False if tls else upgrades,
        unquote(parts.username) if parts.username else None,
        unquote(parts.password) if parts.password else None,
    )
