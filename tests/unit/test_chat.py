"""What a post says, and what an answer means."""

import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hookledger_common.urls import parse_target
from hookledger_dispatcher import discord, slack
from hookledger_dispatcher.exchange import Answered
from hookledger_dispatcher.posts import Post, read_post
from hookledger_dispatcher.verdicts import judge
from tests.support.chat import discord_takes, slack_takes

LAYOUTS = ("link", "summary", "full")
awkward = st.builds(
    lambda piece, times: piece * times,
    st.text("&<>|`*_\\@😀é a\n", max_size=4),
    st.sampled_from([1, 30, 75, 150, 199, 500, 1000, 3000]),
)


def texts(message):
    return [message["text"], *(block["text"]["text"] for block in message["blocks"])]


@settings(derandomize=True, max_examples=100, deadline=None)
@given(awkward, awkward, awkward, st.booleans())
def test_every_post_fits_and_holds_no_markup_of_the_payloads(title, path, summary, named):
    fields = {"title": title, "link": "https://a.test/" + path, "summary": summary}
    post = read_post("ping", json.dumps(fields if named else [fields], ensure_ascii=False).encode())
    assert discord_takes(discord.render(post))
    for layout in LAYOUTS:
        message = slack.render(post, layout)
        assert slack_takes(message)
        for text in texts(message):
            ours = re.fullmatch(r"<(https://a\.test/[^|]*(?:\|.*)?)>", text)
            assert not re.search(r"[<>]|&(?!amp;|lt;|gt;)", ours[1] if ours else text)


def test_code_block_cannot_be_closed_from_inside():
    post = read_post("ping", b'{"a":"``` @everyone ````"}`')
    assert discord.render(post)["content"].count("```") == 2
    assert texts(slack.render(post, "summary"))[-1].count("```") == 2


def test_discord_markdown_is_shown_as_typed():
    content = discord.render(Post("a_b* [x](y) <@1>", "https://a.test/a_b", "# `c`"))["content"]
    assert content == "**a\\_b\\* \\[x\\](y) \\<@1\\>**\nhttps://a.test/a_b\n\\# \\`c\\`"


@pytest.mark.parametrize("link", ["javascript:alert(1)", "!channel", "https://a.test/" + "x" * 999])
def test_link_that_cannot_be_followed_is_left_out(link):
    assert read_post("ping", json.dumps({"title": "T", "link": link}).encode()) == Post("T")


@pytest.mark.parametrize(
    "payload",
    [b"\xff\x00", b"[]", b'{"title":7}', b'{"title":"\\ud800"}', b'{"a":' + b"[" * 900_000],
    ids=lambda payload: repr(payload[:12]),
)
def test_any_other_payload_is_quoted_under_its_event_type(payload):
    post = read_post("ping", payload)
    assert post.title == "ping"
    assert 0 < len(post.excerpt) <= 8192
    assert slack_takes(slack.render(post, "full"))


@pytest.mark.parametrize(
    ("bot", "status", "body", "reason"),
    [
        (False, 200, b"ok", None),
        (False, 204, b"", None),
        (False, 403, b"not_in_channel", "not_in_channel"),
        (False, 400, b"no_service", "not_found"),
        (False, 200, b"invalid_payload", "rejected"),
        (False, 404, b"something_new", "rejected"),
        (False, 502, b"<html>", "server_error"),
        (True, 200, b'{"ok":true,"message":{"text":"cut off', None),
        (True, 200, b'{"ok":false,"error":"token_revoked"}', "not_authorised"),
        (True, 200, b'{"ok":false,"error":"msg_blocks_too_long"}', "too_large"),
        (True, 200, b'{"ok":false,"error":"fatal_error"}', "server_error"),
        (True, 200, b'{"ok":false,"error":"ratelimited"}', "rate_limited"),
        (True, 200, b"<html>", "rejected"),
    ],
)
def test_slack_is_judged_by_its_token_before_its_status(bot, status, body, reason):
    answer = Answered(status, b"", body)
    slack.interpret(answer, verdict := judge(answer, None, 0), bot=bot)
    assert verdict.reason == reason


@pytest.mark.parametrize(
    ("status", "body", "reason", "final", "wait_ms"),
    [
        (400, b'{"code":10015}', "not_found", False, 0),
        (400, b'{"code":50027}', "not_authorised", False, 0),
        (403, b"<html>", "not_authorised", True, 0),
        (429, b'{"retry_after":1.25}', "rate_limited", False, 1250),
        (429, b'{"retry_after":1e308}', "rate_limited", False, 86_400_000),
        (500, b'{"code":"x"}', "server_error", False, 0),
    ],
)
def test_discord_is_judged_by_its_code(status, body, reason, final, wait_ms):
    answer = Answered(status, b"", body)
    discord.interpret(answer, verdict := judge(answer, None, 0))
    assert (verdict.reason, verdict.final, verdict.retry_after_ms) == (reason, final, wait_ms)


@pytest.mark.parametrize(
    ("url", "target"),
    [
        ("https://discord.com/api/webhooks/1/t", b"/api/v10/webhooks/1/t?wait=true"),
        (
            "https://relay.test/api/webhooks/1/t?wait=false&thread_id=7",
            b"/api/webhooks/1/t?thread_id=7&wait=true",
        ),
    ],
)
def test_discord_webhook_asks_for_confirmation(url, target):
    assert discord.confirming(parse_target(url)).request_target == target
