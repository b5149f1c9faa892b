"""Stand-ins for Slack and Discord that refuse what the real ones refuse.

One server plays both, on a thread of its own, since the shared cluster outlives each test's loop.
A test keeps apart by opening a `Room`: a channel with its own token and webhooks.
"""

import asyncio
import json
import re
import secrets
import threading
from contextlib import AsyncExitStack
from dataclasses import dataclass, field
from urllib.parse import parse_qs

from tests.support.receiver import Receiver, Reply, Request

_SLACK_WEBHOOK = re.compile(r"/services/T1/B(\d+)/(\w+)")
_DISCORD_WEBHOOK = re.compile(r"/api/webhooks/(\d+)/(\w+)")
_DISCORD_BOT = re.compile(r"/discord/api/v10/channels/(\d+)/messages")
_SLACK_LIMITS = {"header": 150, "section": 3000}


def as_json(status, body, **headers):
    named = {name.replace("_", "-"): value for name, value in headers.items()}
    return Reply(status, {"content-type": "application/json", **named}, json.dumps(body).encode())


def units(text):
    return len(text.encode("utf-16-le")) // 2


def slack_takes(message):
    blocks = [(block["type"], block["text"]["text"]) for block in message["blocks"]]
    fitting = (0 < units(text) <= _SLACK_LIMITS[kind] for kind, text in blocks)
    return units(message["text"]) <= 4000 and all(fitting)


def discord_takes(message):
    return 0 < units(message["content"]) <= 2000 and len(message.get("nonce", "")) <= 25


@dataclass
class Room:
    base: str
    channel: str = field(default_factory=lambda: str(secrets.randbits(60)))
    token: str = field(default_factory=lambda: secrets.token_hex(16))
    refusals: list[Reply] = field(default_factory=list)
    """The next requests get these, one each."""
    requests: list[Request] = field(default_factory=list)
    posts: list[dict] = field(default_factory=list)
    busy: int = 0
    most_at_once: int = 0

    def fields(self, kind, way):
        """An endpoint's, for posting here as a `bot` or by `webhook`."""
        if way == "bot":
            return {"kind": kind, "token": self.token, "channelId": self.channel}
        path = "/services/T1/B" if kind == "slack" else "/api/webhooks/"
        return {"kind": kind, "url": f"{self.base}{path}{self.channel}/{self.token}"}


class ChatServer:
    def __init__(self):
        self._rooms = {}
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._stack = AsyncExitStack()

    def __enter__(self):
        self._thread.start()
        self._base = self._run(self._stack.enter_async_context(Receiver(self._respond))).url("")
        self.settings = {
            "slack_api_url": f"{self._base}/slack/api",
            "discord_api_url": f"{self._base}/discord/api/v10",
        }
        return self

    def __exit__(self, *_):
        try:
            self._run(self._stack.aclose())
        finally:
            self._loop.call_soon_threadsafe(self._loop.stop)
            self._thread.join(10)
            self._loop.close()

    def room(self):
        room = Room(self._base)
        self._rooms[room.channel] = room
        return room

    def _run(self, step):
        return asyncio.run_coroutine_threadsafe(step, self._loop).result(10)

    async def _respond(self, request):
        path, _, query = request.target.decode().partition("?")
        message = json.loads(request.body)
        scheme, _, token = request.headers.get("authorization", "").partition(" ")
        if path == "/slack/api/chat.postMessage":
            channel, token, judge = message["channel"], scheme == "Bearer" and token, _slack_bot
        elif found := _SLACK_WEBHOOK.fullmatch(path):
            channel, token, judge = *found.groups(), _slack_webhook
        elif found := _DISCORD_BOT.fullmatch(path):
            channel, token, judge = found[1], scheme == "Bot" and token, _discord
        elif found := _DISCORD_WEBHOOK.fullmatch(path):
            if parse_qs(query).get("wait") != ["true"]:
                return 204
            channel, token, judge = *found.groups(), _discord
        else:
            return 404
        if room := self._rooms.get(channel):
            await _enter(room, request)
            if room.refusals:
                return room.refusals.pop(0)
        return judge(room, token, message)


async def _enter(room, request):
    room.requests.append(request)
    room.busy += 1
    room.most_at_once = max(room.most_at_once, room.busy)
    try:
        # Long enough for requests that were sent together to overlap.
        await asyncio.sleep(0.01)
    finally:
        room.busy -= 1


def _slack_webhook(room, token, message):
    if not room:
        return Reply(404, body=b"no_service")
    if token != room.token:
        return Reply(403, body=b"invalid_token")
    if not slack_takes(message):
        return Reply(400, body=b"invalid_blocks")
    room.posts.append(message)
    return Reply(body=b"ok")


def _slack_bot(room, token, message):
    if not room:
        return as_json(200, {"ok": False, "error": "channel_not_found"})
    if token != room.token:
        return as_json(200, {"ok": False, "error": "invalid_auth"})
    if not slack_takes(message):
        return as_json(200, {"ok": False, "error": "invalid_blocks"})
    room.posts.append(message)
    return as_json(200, {"ok": True, "channel": room.channel, "message": message})


def _discord(room, token, message):
    if not room:
        return as_json(404, {"code": 10003, "message": "Unknown Channel"})
    if token != room.token:
        return as_json(401, {"code": 0, "message": "401: Unauthorized"})
    if not discord_takes(message):
        return as_json(400, {"code": 50035, "message": "Invalid Form Body"})
    room.posts.append(message)
    return as_json(200, {"id": "1", "content": message["content"]})
