"""Tells a publish that went to a wrong path from other requests that have no route."""

import re

from starlette.applications import Starlette
from starlette.routing import Match
from starlette.types import Scope

from hookledger_common.api.access import Caller
from hookledger_common.errors import NotFound

_LIKE_PUBLISH = re.compile(r"/(msgs?|messages?|batch|publish|events?)(/[^/]*)?$", re.IGNORECASE)


class Stray(NotFound):
    def __init__(self) -> None:
        super().__init__(
            "No route takes a POST at this path. Publish to /api/v1/app/{app}/msg, "
            "or see /api/v1/openapi.json."
        )


def is_stray(app: Starlette, scope: Scope, caller: Caller | None) -> bool:
    """Whether this POST has no route, and may have been meant as a publish."""
    matches = {route.matches(scope)[0] for route in app.routes}
    if Match.FULL in matches:
        return False
    if _LIKE_PUBLISH.search(scope["path"]):
        return True
    if caller is None or Match.PARTIAL in matches:
        return False
    return caller.key is None or caller.key.role in ("operator", "publisher")


def meant_to_publish(path: str, caller: Caller | None, body: bytes) -> bool:
    """Any other stray may hold an endpoint's secrets, and so must stay out of the log."""
    is_publisher = bool(caller and caller.key and caller.key.role == "publisher")
    return is_publisher or bool(_LIKE_PUBLISH.search(path)) or b'"eventType"' in body
