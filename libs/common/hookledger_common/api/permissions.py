"""What each kind of key may call. A route that is not named here is the operator's alone."""

import re

from hookledger_common.entities import Key

_APP = "/app/[^/]+"
_HISTORY = "/delivery|/attempt|/replay|/background-task"
_SECRET = re.compile(rf"{_APP}/endpoint/[^/]+/secret")


def _paths(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(patterns), re.DOTALL)


def _under(*roots: str) -> str:
    return f"(?:{'|'.join(roots)})(?:/.*)?"


_READS = {
    "reader": _paths(
        _under("/app", _HISTORY, "/publish", "/event-type", "/policy", "/audit"), "/metrics"
    ),
    "portal": _paths(
        _APP,
        _under(f"{_APP}/(?:endpoint|msg|attempt|channel|bundle|reliability)"),
        _under(_HISTORY, "/event-type", "/policy"),
    ),
}
_WRITES = {
    "publisher": _paths(f"{_APP}/(?:msg|msg/batch|job)"),
    "portal": _paths(
        _under(f"{_APP}/endpoint", "/delivery", "/replay"),
        f"{_APP}/msg/[^/]+/endpoint/[^/]+/resend",
    ),
}


def may_edit_endpoints(key: Key | None) -> bool:
    """Only those who may are shown an endpoint's whole URL, its headers and its secret."""
    return key is None or key.role == "operator" or (key.role == "portal" and not key.read_only)


def permits(key: Key, method: str, route: str) -> bool:
    """`route` is the path after the API's prefix. Whose app it names is checked elsewhere."""
    if key.role == "operator":
        return True
    if method == "POST" and route == "/auth/logout":
        return key.role == "portal"
    if method in ("GET", "HEAD"):
        allowed = _READS.get(key.role)
        if _SECRET.fullmatch(route) and not may_edit_endpoints(key):
            return False
    elif key.read_only or (key.role == "publisher" and method != "POST"):
        return False
    else:
        allowed = _WRITES.get(key.role)
    return bool(allowed and allowed.fullmatch(route))
