"""How Python arguments are spelled in a request."""

from collections.abc import Mapping
from typing import Any
from urllib.parse import quote

from pydantic.alias_generators import to_camel
from pydantic_core import to_json, to_jsonable_python


def path(*segments: str) -> str:
    """Each argument stays one segment, so that no uid can name another resource."""
    if "" in segments:
        raise ValueError("An id, uid or name cannot be empty.")
    # httpx would resolve "." and "..", which `quote` leaves alone.
    return "".join("/" + quote(segment, safe="").replace(".", "%2E") for segment in segments)


def query(filters: Mapping[str, Any]) -> dict[str, Any]:
    return {name: to_jsonable_python(value) for name, value in filters.items() if value is not None}


def body(fields: Mapping[str, Any]) -> bytes:
    """Renames the top level only: the keys inside a payload or metadata are the caller's."""
    members = (
        to_json(to_camel(name)) + b":" + (value if isinstance(value, bytes) else to_json(value))
        for name, value in fields.items()
    )
    return b"{" + b",".join(members) + b"}"
