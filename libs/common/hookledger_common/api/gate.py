"""The outermost ASGI layer. No body is read, and no route runs, before the caller is known."""

import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

import msgspec
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from hookledger_common.api.access import Access, Caller
from hookledger_common.errors import Invalid, Refusal, TooLarge, Unavailable
from hookledger_common.json_text import checked_text, nests_deeper
from hookledger_common.runtime import Runtime
from hookledger_common.settings import MIB

PREFIX = "/api/v1"
PROBES = frozenset({f"{PREFIX}/health", f"{PREFIX}/health/ping"})
DOCUMENTS = frozenset({f"{PREFIX}/openapi.json", f"{PREFIX}/asyncapi.json"})
_JSON = (b"content-type", b"application/json")


@dataclass(slots=True)
class Call:
    """An authenticated request whose body has not been read."""

    caller: Caller
    headers: dict[bytes, bytes]
    query: bytes
    _receive: Receive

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
        if size > limit or not chunks:
            raise TooLarge(f"The request body is over the limit of {limit} bytes.")
        return b"".join(chunks)


@dataclass(frozen=True)
class FastRoute:
    """A POST route that skips FastAPI. It is handed the path's match, and gives status and JSON."""

    path: re.Pattern[str]
    handle: Callable[[Call, re.Match[str]], Awaitable[tuple[int, bytes]]]


class Gate:
    def __init__(self, runtime: Runtime, app: ASGIApp, fast: FastRoute | None) -> None:
        self._runtime = runtime
        self._access = Access(runtime)
        self._app = app
        self._fast = fast

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        path = scope["path"] = scope["path"].rstrip("/") or "/"
        if path in PROBES or path in DOCUMENTS:
            await self._app(scope, receive, send)
            return
        try:
            if not self._runtime.started:
                raise Unavailable("Hookledger is starting. Try again shortly.")
            headers = dict(scope["headers"])
            caller = await self._access.identify(headers.get(b"authorization", b""))
            if caller.key:
                route = path.removeprefix(PREFIX)
                allowed = await self._access.authorise(caller.key, scope["method"], route)
                path = scope["path"] = path.removesuffix(route) + allowed
            call = Call(caller, headers, scope["query_string"], receive)
            fast = self._fast
            if fast and scope["method"] == "POST" and (match := fast.path.fullmatch(path)):
                status, body = await fast.handle(call, match)
            else:
                await self._pass_on(call, scope, receive, send)
                return
        except Refusal as refusal:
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


def _check_json(body: bytes, max_depth: int) -> None:
    """Stricter than the parser behind it, which takes NaN and lone surrogates."""
    if nests_deeper(body, max_depth):
        raise Invalid(f"JSON may nest at most {max_depth} deep.", "body")
    try:
        msgspec.json.decode(body or b"null")
    except msgspec.DecodeError as error:
        raise Invalid(str(error), "body") from None


async def _answer(send: Send, status: int, body: bytes) -> None:
    headers = [_JSON, (b"content-length", b"%d" % len(body))]
    await send({"type": "http.response.start", "status": status, "headers": headers})
    await send({"type": "http.response.body", "body": body})
