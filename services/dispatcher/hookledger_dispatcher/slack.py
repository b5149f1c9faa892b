"""Posts to Slack, by incoming webhook or as a bot, and reads its answers."""

import re
from typing import Any

import msgspec

from hookledger_common.entities import Layout
from hookledger_common.events import Work
from hookledger_common.reasons import Reason
from hookledger_common.urls import Target, parse_target
from hookledger_dispatcher.chat import Chat
from hookledger_dispatcher.exchange import Answered
from hookledger_dispatcher.posts import IN_CODE, Post, fit, read_post, width
from hookledger_dispatcher.verdicts import Verdict

_HEADER, _TITLE, _SHORT_SUMMARY, _SECTION = 150, 500, 300, 3000
_ESCAPES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})
_LAYOUTS: tuple[Layout, ...] = ("link", "summary", "full")

_TOKENS = {
    Reason.NOT_IN_CHANNEL: "not_in_channel",
    Reason.NOT_FOUND: "channel_not_found is_archived channel_is_archived no_service no_team "
    "no_active_hooks",
    Reason.NOT_AUTHORISED: "invalid_auth not_authed invalid_token token_revoked token_expired "
    "account_inactive missing_scope action_prohibited",
    Reason.RATE_LIMITED: "ratelimited rate_limited",
    Reason.TOO_LARGE: "msg_blocks_too_long",
    Reason.SERVER_ERROR: "internal_error fatal_error service_unavailable rollup_error",
}
_REASONS = {token: reason for reason, tokens in _TOKENS.items() for token in tokens.split()}
# Searched for, not parsed: an answer quotes the whole post, and only its start is kept.
_OK = re.compile(rb'"ok"\s*:\s*true')
_ERROR = re.compile(rb'"error"\s*:\s*"(\w{1,80})"')
_BARE_TOKEN = re.compile(rb"[a-z][a-z0-9_]{0,79}")

Block = dict[str, Any]


class Slack(Chat):
    def _aim(self) -> Target:
        if self.destination.url:
            return parse_target(self.destination.url)
        return parse_target(self._settings.slack_api_url.rstrip("/") + "/chat.postMessage")

    def _own_headers(self) -> dict[str, str]:
        bot = {} if self.destination.url else {"authorization": f"Bearer {self._token}"}
        return {"content-type": "application/json; charset=utf-8", **bot}

    def body(self, work: Work, delivery: str, payload: bytes) -> bytes:
        # Of several connections that brought the message, the one that shows most decides.
        connections = self._config.connections_for(self.endpoint, work.channels)
        layouts = (connection.layout for connection in connections if connection.enabled)
        layout = max(layouts, key=_LAYOUTS.index, default=_LAYOUTS[1])
        message = render(read_post(work.event_type, payload), layout)
        if not self.destination.url:
            message["channel"] = self.destination.channel_id
        return msgspec.json.encode(message)

    def _interpret(self, answer: Answered, verdict: Verdict) -> None:
        interpret(answer, verdict, bot=not self.destination.url)


def render(post: Post, layout: Layout) -> dict[str, Any]:
    """`text` is for notifications. The blocks are what the channel shows."""
    title = fit(post.title, _TITLE, _ESCAPES)
    link = post.link.translate(_ESCAPES)
    if layout == "full":
        blocks = [_plain("header", fit(post.title, _HEADER, _ESCAPES))]
    else:
        blocks = [_marked_up(f"<{link}|{title}>") if link else _plain("section", title)]
    if post.summary and layout != "link":
        limit = _SECTION if layout == "full" else _SHORT_SUMMARY
        blocks.append(_plain("section", fit(post.summary, limit, _ESCAPES)))
    if link and layout == "full":
        blocks.append(_marked_up(f"<{link}>"))
    if post.excerpt:
        code = fit(post.excerpt, _SECTION - width("``````"), _ESCAPES | IN_CODE)
        blocks.append(_marked_up(f"```{code}```"))
    return {"text": title, "mrkdwn": False, "blocks": blocks, "unfurl_links": layout == "link"}


def interpret(answer: Answered, verdict: Verdict, *, bot: bool) -> None:
    """Corrects the verdict on the status by the error token, which can come with a 200."""
    body = answer.body.strip()
    if body == b"ok" or _OK.search(body):
        return
    if found := _ERROR.search(body):
        token = found[1].decode()
    elif _BARE_TOKEN.fullmatch(body):
        token = body.decode()
    else:
        if bot and not verdict.reason:
            verdict.reason, verdict.error = Reason.REJECTED, "Slack did not confirm the post."
        return
    overloaded = verdict.reason in (Reason.RATE_LIMITED, Reason.SERVER_ERROR)
    verdict.reason = _REASONS.get(token, verdict.reason if overloaded else Reason.REJECTED)
    verdict.error = f"Slack answered {token}."


def _plain(kind: str, text: str) -> Block:
    return {"type": kind, "text": {"type": "plain_text", "text": text, "emoji": False}}


def _marked_up(text: str) -> Block:
    # Without `verbatim`, Slack would turn a plain "@here" into a mention.
    return {"type": "section", "text": {"type": "mrkdwn", "text": text, "verbatim": True}}
