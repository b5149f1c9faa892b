"""The rules for the headers that an endpoint adds to its requests."""

import re
from collections.abc import Mapping

from hookledger_common.errors import Invalid

MAX_HEADERS = 32
MAX_BYTES = 8192
_NAME = re.compile(r"[A-Za-z0-9!#$%&'*+.^_`|~-]{1,128}")
_VALUE = re.compile(r"[ -~]*")
_RESERVED = re.compile(
    r"(webhook|svix|proxy)-.*|content-(length|type|encoding)|(transfer|accept)-encoding"
    r"|host|idempotency-key|user-agent|connection|keep-alive|upgrade|expect|te|trailer"
)


def merged(headers: Mapping[str, str], changes: Mapping[str, str | None]) -> dict[str, str]:
    """Names match in any case, and None removes one. A refusal never quotes a value."""
    by_name = {name.lower(): (name, value) for name, value in headers.items()}
    for name, value in changes.items():
        if value is None:
            by_name.pop(name.strip().lower(), None)
        else:
            by_name[name.strip().lower()] = _checked(name.strip(), value.strip())
    size = sum(len(name) + len(value) for name, value in by_name.values())
    if len(by_name) > MAX_HEADERS or size > MAX_BYTES:
        advice = f"Use at most {MAX_HEADERS} headers, of {MAX_BYTES} bytes in all."
        raise Invalid(advice, "body", "headers")
    return dict(by_name.values())


def _checked(name: str, value: str) -> tuple[str, str]:
    if not _NAME.fullmatch(name):
        advice = "Name each header with up to 128 letters, digits and hyphens, and no colon."
        raise Invalid(advice, "body", "headers")
    # Many servers hand `webhook_id` and `webhook-id` to the application under one name.
    if _RESERVED.fullmatch(re.sub(r"[^a-z0-9]", "-", name.lower())):
        advice = "This header signs or frames the request. Use another name."
        raise Invalid(advice, "body", "headers", name)
    if not _VALUE.fullmatch(value):
        raise Invalid("Use one line of printable ASCII.", "body", "headers", name)
    return name, value
