"""The outermost ASGI layer. No body is read, and no route runs, before the caller is known."""

import asyncio
import re
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, replace

import msgspec
from starlette.applications import Starlette
from starlette.types import Message, Receive, Scope, Send

from hookledger_common.api.access import Access, Caller
from hookledger_common.api.strays import Stray, is_stray, meant_to_publish
from hookledger_common.errors import Invalid, Refusal, TooLarge, Unavailable
from hookledger_common.events import LOGGED_BODY_BYTES
from hookledger_common.json_text import checked_text, nests_deeper
from hookledger_common.runtime import Runtime
from hookledger_common.settings import MIB

PREFIX = "/api/v1"
PROBES = frozenset({f"{PREFIX}/health", f"{PREFIX}/health/ping"})
DOCUMENTS = frozenset({f"{PREFIX}/openapi.json", f"{PREFIX}/asyncapi.json"})
_JSON = (b"content-type", b"application/json")
_GLIMPSE_S = 1


@dataclass(slots=True)
class Call:
    """An authenticated request whose body has not been read."""

    caller: Caller
    headers: dict[bytes, bytes]
    query: bytes
    _receive: Receive
    _read: bytes | None = None

    async def body(self, limit: int) -> bytes:
        chunks, size = [], 0
        more = int(self.headers.get(b"content-length", 0)) <= limit
        while more and size <= limit:
            message = await self._receive()
            if message["type"] == "http.disconnect":
                raise Refusal("The connection closed before the body ended.")
            chunks.append(chunk := message["body"])
            size += len(chunk)
            more = message.get("more_body", False)
        self._read = b"".join(chunks) if chunks else None
        if size > limit or self._read is None:
            raise TooLarge(f"The request body is over the limit of {limit} bytes.")
        return self._read

    async def glimpse(self) -> bytes | None:
        """What `body` read, or else as much of the start as the log needs and comes promptly."""
        more = self._read is None
        with suppress(TimeoutError):
            async with asyncio.timeout(_GLIMPSE_S):
                while more and "body" in (message := await self._receive()):
                    self._read = (self._read or b"") + message["body"]
                    more = message.get("more_body", False) and len(self._read) <= LOGGED_BODY_BYTES
        return self._read


@dataclass(frozen=True, slots=True)
class Refused:
    """A publish request, or one message of a batch, that was turned away."""

    refusal: Refusal
    path: str
    headers: dict[bytes, bytes]
    caller: Caller | None
    body: bytes | None


@dataclass(frozen=True)
class FastRoute:
    """A POST route that skips FastAPI. It is handed the path's match, and gives status and JSON."""

    path: re.Pattern[str]
    handle: Callable[[Call, re.Match[str]], Awaitable[tuple[int, bytes]]]
    refused: Callable[[Refused], None]
    """Told of each refused request that was meant for this route, once it has its answer."""


class Gate:
    def __init__(self, runtime: Runtime, app: Starlette, fast: FastRoute | None) -> None:
        self._runtime = runtime
        self._access = Access(runtime)
        self._app = app
        self._fast = fast

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        path = scope["path"] = scope["path"].rstrip("/") or "/"
        if path in PROBES or path in DOCUMENTS:
            await self._app(scope, receive, send)
            return
        fast = self._fast if scope["method"] == "POST" else None
        match = fast.path.fullmatch(path) if fast else None
        headers, call = dict(scope["headers"]), None
        try:
            if not self._runtime.started:
                raise Unavailable("Hookledger is starting. Try again shortly.")
            caller = await self._access.identify(headers.get(b"authorization", b""))
            call = Call(caller, headers, scope["query_string"], receive)
            if fast and not match and is_stray(self._app, scope, caller):
                raise Stray
            if caller.key:
                route = path.removeprefix(PREFIX)
                allowed = await self._access.authorise(caller.key, scope["method"], route)
                scope["path"] = path.removesuffix(route) + allowed
                match = match and match.re.fullmatch(scope["path"])
            if not (fast and match):
                await self._pass_on(call, scope, receive, send)
                return
            status, body = await fast.handle(call, match)
        except Refusal as refusal:
            known = call.caller if call else None
            if fast and (match or is_stray(self._app, scope, known)):
                await _refuse_publish(
                    fast, Refused(refusal, path, headers, known, None), call, send
                )
                return
            status, body = refusal.status, msgspec.json.encode(refusal.body())
        await _answer(send, status, body)

    async def _pass_on(self, call: Call, scope: Scope, receive: Receive, send: Send) -> None:
        body = checked_text(await call.body(MIB))
        _check_json(body, self._runtime.settings.max_json_depth)
        # The API takes nothing but JSON, so `curl -d` without a content type works too.
        scope["headers"] = [*(h for h in scope["headers"] if h[0] != _JSON[0]), _JSON]
        scope["state"] = {"caller": call.caller, "only_app": call.caller.only_app}
        unread: list[Message] = [{"type": "http.request", "body": body}]

        async def replay() -> Message:
            return unread.pop() if unread else await receive()

        await self._app(scope, replay, send)


async def _refuse_publish(fast: FastRoute, refused: Refused, call: Call | None, send: Send) -> None:
    """The client has its whole answer first. Until that is marked ended, the body can be read."""
    refusal, path = refused.refusal, refused.path
    await _answer(send, refusal.status, msgspec.json.encode(refusal.body()), more=True)
    body = await call.glimpse() if call else None
    if fast.path.fullmatch(path) or meant_to_publish(path, refused.caller, body or b""):
        fast.refused(replace(refused, body=body))
    await send({"type": "http.response.body"})


def _check_json(body: bytes, max_depth: int) -> None:
    """Stricter than the parser behind it, which takes NaN and lone surrogates."""
    if nests_deeper(body, max_depth):
        raise Invalid(f"JSON may nest at most {max_depth} deep.", "body")
    try:
        msgspec.json.decode(body or b"null")
    except msgspec.DecodeError as error:
        raise Invalid(str(error), "body") from None


async def _answer(send: Send, status: int, body: bytes, *, more: bool = False) -> None:
    headers = [_JSON, (b"content-length", b"%d" % len(body))]
    await send({"type": "http.response.start", "status": status, "headers": headers})
    await send({"type": "http.response.body", "body": body, "more_body": more})
