"""What is made of a response, however odd."""

import asyncio
import gzip
import itertools

import pytest

from hookledger_common.reasons import Reason
from hookledger_dispatcher.exchange import Answered
from tests.support.receiver import Receiver, Reply, hang
from tests.support.sending import sending

KEPT = 16 * 1024
OK = b"HTTP/1.1 200 OK\r\n"


async def exchange(respond, timeout_s=10):
    async with Receiver(respond) as receiver, sending() as s:
        result = await s.post(receiver.url(), timeout_s=timeout_s)
    assert len(receiver.requests) == 1
    return result


def endless(start, chunk, pause_s=0):
    async def respond(request):
        for data in itertools.chain([start], itertools.repeat(chunk)):
            yield data
            await asyncio.sleep(pause_s)

    return respond


@pytest.mark.parametrize("status", [200, 299, 401, 417, 503])
async def test_status_headers_and_body_are_returned_raw(status):
    answer = await exchange(lambda _: Reply(status, {"X-Id": "7"}, b"\xff\0\xe9"))
    assert answer == Answered(status, b"content-length: 3\r\nX-Id: 7\r\n", b"\xff\0\xe9")


@pytest.mark.parametrize(
    ("response", "headers", "body"),
    [
        (OK + b"x: \xff\xfe\r\n\r\nto the end", b"x: \xff\xfe\r\n", b"to the end"),
        (b"HTTP/1.0 200\nx: 1\n\nhi", b"x: 1\r\n", b"hi"),
        (b"HTTP/1.1 100 Go\r\n\r\nHTTP/1.1 103 Hint\r\nlink: x\r\n\r\n" + OK + b"\r\n", b"", b""),
        (OK + b"SET-COOKIE: a=1;\r\n b=2\r\nx: 1\r\n\r\n", b"x: 1\r\n", b""),
        (OK + b"content-length: 9\r\n\r\ncut", b"content-length: 9\r\n", b"cut"),
        (
            OK + b"transfer-encoding: chunked\r\n\r\n2\r\nhi\r\n0\r\na: 1\r\nb: 2\r\n\r\n",
            b"transfer-encoding: chunked\r\n",
            b"hi",
        ),
    ],
    ids=["odd bytes", "bare LF", "informational", "folded cookie", "cut body", "trailers"],
)
async def test_only_the_final_header_block_is_kept(response, headers, body):
    assert await exchange(lambda _: response) == Answered(200, headers, body)


@pytest.mark.parametrize(
    "line",
    [b"x: \0", b"no colon", b"content-length: -", b"transfer-encoding: odd", b"x: " + b"y" * 2**18],
    ids=lambda line: repr(line[:20]),
)
async def test_unreadable_header_leaves_the_status_standing(line):
    assert (await exchange(lambda _: OK + line + b"\r\n\r\n")).status == 200


async def test_long_headers_are_kept_from_the_start_and_cookies_take_no_room():
    block = b"".join(b"x-%d: %s\r\n" % (n, b"v" * 1000) for n in range(40))
    cookie = b"set-cookie: " + b"c" * 20_000 + b"\r\n"
    answer = await exchange(lambda _: OK + cookie + block + b"\r\nbody")
    assert answer == Answered(200, block[:KEPT], b"body")


@pytest.mark.parametrize("head", [b"", b"content-length: 50000000\r\n"])
async def test_reading_stops_at_16_kib_of_body(head):
    async with asyncio.timeout(10):
        answer = await exchange(endless(OK + head + b"\r\nstart", b"x" * 5000), timeout_s=60)
    assert answer == Answered(200, head, b"start".ljust(KEPT, b"x"))


async def test_reading_stops_in_endless_headers():
    async with asyncio.timeout(10):
        answer = await exchange(endless(OK, b"x: " + b"y" * 5000 + b"\r\n"), timeout_s=60)
    assert (answer.status, len(answer.headers)) == (200, KEPT)


async def test_compressed_body_is_not_inflated():
    bomb = gzip.compress(bytes(5_000_000))
    answer = await exchange(lambda _: Reply(200, {"content-encoding": "gzip"}, bomb))
    assert answer.body == bomb


@pytest.mark.parametrize(
    "respond",
    [hang, endless(OK + b"x: 1\r\ny: ", b"y", 0.02), endless(b"", b"HTTP/1.1 102 \r\n\r\n", 0.02)],
    ids=["silence", "dripping header", "informational only"],
)
async def test_unfinished_headers_time_out(respond):
    result = await exchange(respond, timeout_s=0.4)
    assert (result.reason, result.error) == (
        Reason.TIMED_OUT,
        "The receiver did not answer in time.",
    )


async def test_prompt_status_with_a_dripping_body_is_an_answer():
    answer = await exchange(endless(OK + b"\r\nx", b"x", 0.02), timeout_s=0.4)
    assert (answer.status, set(answer.body)) == (200, set(b"x"))


@pytest.mark.parametrize(
    "response",
    [
        b"",
        b"SSH-2.0-server\r\n",
        b"HTTP/1.1 abc\r\n\r\n",
        b"HTTP/1.1 100 Go\r\n\r\n",
        OK,
        OK + b"x: 1\r\n",
        OK + b"x: 1\r\ncut",
    ],
)
async def test_hanging_up_before_the_headers_end_is_a_failed_connection(response):
    assert (await exchange(lambda _: response)).reason == Reason.CONNECTION_FAILED
