"""What the receiver gets."""

from base64 import b64encode

import pytest

from tests.support.receiver import Receiver, Reply
from tests.support.sending import sending


async def received(path="/", headers=(), body=b"{}", userinfo=""):
    async with Receiver() as receiver, sending() as s:
        answer = await s.post(receiver.url(path).replace("//", f"//{userinfo}", 1), headers, body)
    assert answer.status == 200
    [request] = receiver.requests
    return request


@pytest.mark.parametrize(
    "path",
    ["/a%3Ab?sp=%2Frun&k=1&k=2&bare", "/a%3ab", "/h/", "/a//b", "/a/../b/.", "/?", "/é?{a}=[%zz]"],
)
async def test_path_and_query_arrive_as_typed_without_the_fragment(path):
    request = await received(f"{path}#fragment")
    assert (request.method, request.target) == ("POST", path.encode())


async def test_url_without_a_path_posts_to_the_root():
    assert (await received("")).target == b"/"


@pytest.mark.parametrize("body", [b"", b"a\0b\xff", bytes(range(256)) * 32768], ids=len)
async def test_body_arrives_byte_for_byte_without_waiting_for_leave(body):
    request = await received(body=body)
    assert request.body == body
    assert "expect" not in request.headers


async def test_credentials_in_the_url_become_basic_auth():
    request = await received(userinfo="u%40x:p%23w@")
    assert request.headers["authorization"] == f"Basic {b64encode(b'u@x:p#w').decode()}"
    assert "@" not in request.headers["host"]


async def test_user_agent_is_added():
    assert (await received()).headers["user-agent"] == "Hookledger"


async def test_given_headers_replace_the_senders_own():
    headers = [b"User-Agent: mine", b"AUTHORIZATION: Bearer t", b"content-type: text/plain"]
    request = await received(headers=headers, userinfo="u:p@")
    assert request.headers["user-agent"] == "mine"
    assert request.headers["authorization"] == "Bearer t"
    assert request.headers["content-type"] == "text/plain"


@pytest.mark.parametrize("line", [b"x-empty:", b"x-empty: ", b"x-empty: \t"])
async def test_empty_header_is_sent(line):
    request = await received(headers=[line, b"x-colon: a:"])
    assert (request.headers["x-empty"], request.headers["x-colon"]) == ("", "a:")


@pytest.mark.parametrize("line", [b"x: 1\r\ny: 2", b"x: 1\ny: 2", b"x: 1\r", b"x: 1\0"])
async def test_header_with_a_line_break_is_refused(line):
    async with Receiver() as receiver, sending() as s:
        with pytest.raises(ValueError, match="line break"):
            await s.post(receiver.url(), [line])
    assert receiver.connections_accepted == 0


async def test_nothing_of_one_send_reaches_the_next():
    async with Receiver(lambda _: Reply(201, {"x-first": "1"}, b"first")) as one, sending() as s:
        await s.post(one.url("/one?token=1").replace("//", "//u:p@"), [b"x-secret: 1"], b"long")
        async with Receiver() as two:
            answer = await s.post(two.url(), body=b"")
    [request] = two.requests
    assert (request.target, request.body) == (b"/", b"")
    assert not {"authorization", "x-secret"} & request.headers.keys()
    assert (answer.status, answer.headers, answer.body) == (200, b"content-length: 0\r\n", b"")


async def test_cookie_is_neither_kept_nor_sent_back():
    async with Receiver(lambda _: Reply(200, {"Set-Cookie": "id=1"})) as receiver, sending() as s:
        answers = [await s.post(receiver.url()) for _ in range(2)]
    assert [answer.headers for answer in answers] == [b"content-length: 0\r\n"] * 2
    assert "cookie" not in receiver.requests[1].headers


async def test_redirect_is_not_followed():
    async with Receiver(lambda _: Reply(307, {"location": "/next"})) as receiver, sending() as s:
        assert (await s.post(receiver.url())).status == 307
    assert len(receiver.requests) == 1


async def test_proxy_in_the_environment_is_ignored(monkeypatch):
    async with Receiver() as proxy, Receiver() as receiver:
        for name in ("http_proxy", "https_proxy", "all_proxy"):
            monkeypatch.setenv(name, proxy.url())
            monkeypatch.setenv(name.upper(), proxy.url())
        for name in ("no_proxy", "NO_PROXY"):
            monkeypatch.delenv(name, raising=False)
        async with sending() as s:
            await s.post(receiver.url())
    assert (proxy.connections_accepted, len(receiver.requests)) == (0, 1)
