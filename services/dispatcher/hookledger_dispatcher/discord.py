"""Posts to Discord, by webhook or as a bot, and reads its answers."""

import hashlib
import re
from dataclasses import replace
from importlib.metadata import version
from typing import Any
from urllib.parse import quote

import msgspec

from hookledger_common.events import Work
from hookledger_common.reasons import Reason
from hookledger_common.urls import Target, parse_target
from hookledger_dispatcher.chat import Chat
from hookledger_dispatcher.exchange import Answered
from hookledger_dispatcher.posts import IN_CODE, Post, fit, read_post, width
from hookledger_dispatcher.verdicts import Verdict, header_wait_ms, wait_ms

_TITLE, _CONTENT, _NONCE = 500, 2000, 25
_ESCAPES = str.maketrans({mark: "\\" + mark for mark in "\\*_~`|<>[]#"})
_OWN_HOST = re.compile(r"(\w+\.)?discord(app)?\.com\.?")
_EXHAUSTED = re.compile(rb"^x-ratelimit-remaining: *0\r", re.IGNORECASE | re.MULTILINE)
_REASONS = dict.fromkeys((10003, 10004, 10015), Reason.NOT_FOUND) | dict.fromkeys(
    (40001, 50001, 50013, 50014, 50027), Reason.NOT_AUTHORISED
)


class _Error(msgspec.Struct):
    code: int = 0
    retry_after: float = 0


class Discord(Chat):
    def _aim(self) -> Target:
        if self.destination.url:
            return confirming(parse_target(self.destination.url))
        channel = quote(self.destination.channel_id or "", safe="")
        api = self._settings.discord_api_url.rstrip("/")
        return parse_target(f"{api}/channels/{channel}/messages")

    def _own_headers(self) -> dict[str, str]:
        home = self._settings.public_url or "hookledger"
        agent = f"DiscordBot ({home}, {version('hookledger')})"
        bot = {} if self.destination.url else {"authorization": f"Bot {self._token}"}
        return {"content-type": "application/json", "user-agent": agent, **bot}

    def body(self, work: Work, delivery: str, payload: bytes) -> bytes:
        message = render(read_post(work.event_type, payload))
        if not self.destination.url:
            # Discord drops a repeat of a post whose answer was lost.
            nonce = hashlib.sha256(delivery.encode()).hexdigest()[:_NONCE]
            message |= {"nonce": nonce, "enforce_nonce": True}
        return msgspec.json.encode(message)

    def _interpret(self, answer: Answered, verdict: Verdict) -> None:
        interpret(answer, verdict)


def confirming(webhook: Target) -> Target:
    """Without `wait=true`, Discord answers before it knows whether the post was made."""
    path, _, query = webhook.request_target.partition(b"?")
    if _OWN_HOST.fullmatch(webhook.host):
        # The URL that Discord hands out names no version, and so gets an obsolete one.
        path = path.replace(b"/api/webhooks/", b"/api/v10/webhooks/", 1)
    kept = [item for item in query.split(b"&") if item and item.partition(b"=")[0] != b"wait"]
    return replace(webhook, request_target=path + b"?" + b"&".join([*kept, b"wait=true"]))


def render(post: Post) -> dict[str, Any]:
    content = f"**{fit(post.title, _TITLE, _ESCAPES)}**"
    if post.link:
        content += "\n" + post.link
    if post.summary:
        content += "\n" + fit(post.summary, _CONTENT - width(content) - 1, _ESCAPES)
    if post.excerpt:
        room = _CONTENT - width(content + "\n```\n\n```")
        content += f"\n```\n{fit(post.excerpt, room, IN_CODE)}\n```"
    return {"content": content, "allowed_mentions": {"parse": []}}


def interpret(answer: Answered, verdict: Verdict) -> None:
    """Corrects the verdict on the status by the error code and the rate limit."""
    if _EXHAUSTED.search(answer.headers):
        verdict.retry_after_ms = max(
            verdict.retry_after_ms, header_wait_ms(answer.headers, b"x-ratelimit-reset-after")
        )
    if not verdict.reason:
        return
    try:
        error = msgspec.json.decode(answer.body, type=_Error)
    except (ValueError, RecursionError):
        error = _Error()
    verdict.reason = _REASONS.get(error.code, verdict.reason)
    code = f", with error code {error.code}" if error.code else ""
    verdict.error = f"Discord answered {answer.status}{code}."
    verdict.retry_after_ms = max(verdict.retry_after_ms, wait_ms(error.retry_after))
    # Discord blocks the whole address of a sender that keeps earning these.
    verdict.final = answer.status in (401, 403, 404)
