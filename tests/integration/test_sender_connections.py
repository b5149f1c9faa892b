"""The connection pool, cancellation, and faults on the sender's own side."""

import asyncio
import gc
import os
import resource
import socket
import sys
from contextlib import closing, contextmanager
from selectors import EVENT_READ

import pytest
import uvloop

from hookledger_common.reasons import Reason
from hookledger_dispatcher import sender as sender_module
from hookledger_dispatcher.exchange import StaleConnection, Unreachable
from hookledger_dispatcher.socket_watcher import SocketWatcher
from tests.support.receiver import Receiver, Reply, hang
from tests.support.sending import sending


async def until(condition):
    async with asyncio.timeout(5):
        while not condition():  # noqa: ASYNC110
            await asyncio.sleep(0.005)


def hang_on_slow(request):
    return hang(request) if request.target == b"/slow" else 200


def answer_in_groups(size):
    barrier = asyncio.Barrier(size)

    async def respond(request):
        await barrier.wait()
        return Reply(body=request.body)

    return respond


async def test_connection_is_reused_unless_a_fresh_one_is_asked_for():
    async with Receiver() as receiver, sending() as s:
        for fresh in (False, False, True, False):
            await s.post(receiver.url(), fresh_connection=fresh)
    assert [request.connection for request in receiver.requests[:3]] == [1, 1, 2]
    assert receiver.connections_accepted == 2


async def test_connection_closed_while_idle_is_replaced_unnoticed():
    async with Receiver() as receiver, sending() as s:
        for _ in range(3):
            assert (await s.post(receiver.url())).status == 200
            await receiver.drop_connections()
    assert [request.connection for request in receiver.requests] == [1, 2, 3]


async def test_idle_socket_that_its_peer_closed_does_not_keep_the_loop_busy():
    batches = []
    ours, theirs = socket.socketpair()
    with ours, closing(SocketWatcher(batches.append)) as watcher:
        watcher.watch(ours.fileno(), EVENT_READ)
        watcher.watch(ours.fileno(), 0)
        theirs.close()
        for _ in range(20):
            await asyncio.sleep(0)
    assert batches == [[]]


async def test_new_connection_works_under_a_closed_ones_descriptor():
    async def respond(request):
        await asyncio.sleep(0.005)
        return Reply(headers={"connection": "close"})

    async with Receiver(respond) as receiver, sending() as s:
        for _ in range(5):
            assert (await s.post(receiver.url(), timeout_s=2)).status == 200


@pytest.mark.parametrize("pooled", [1, 3])
async def test_request_on_a_dead_pooled_connection_is_not_silently_repeated(pooled):
    async with Receiver(answer_in_groups(pooled)) as receiver, sending() as s:
        await asyncio.gather(*(s.post(receiver.url()) for _ in range(pooled)))
        receiver.respond = lambda request: b"" if request.connection <= pooled else 200
        assert await s.post(receiver.url()) == StaleConnection()
        assert (await s.post(receiver.url(), fresh_connection=True)).status == 200
    assert len(receiver.requests) == pooled + 2


def test_many_sends_at_once_each_get_their_own_answer_on_uvloop():
    bodies = [b"%d" % n for n in range(200)]

    async def main():
        async with Receiver(answer_in_groups(len(bodies))) as receiver, sending() as s:
            for _ in range(3):
                answers = await asyncio.gather(*(s.post(receiver.url(), body=b) for b in bodies))
                assert [answer.body for answer in answers] == bodies
        assert receiver.connections_accepted == len(bodies)

    with asyncio.Runner(loop_factory=uvloop.new_event_loop) as runner:
        runner.run(main())


async def test_idle_connections_are_bounded_and_hanging_ones_do_not_evict_them(monkeypatch):
    monkeypatch.setattr(sender_module, "MAX_IDLE_CONNECTIONS", 3)
    async with Receiver(hang) as slow, Receiver() as quick, sending() as s:
        hanging = [asyncio.create_task(s.post(slow.url())) for _ in range(10)]
        await slow.wait_for(10)
        for _ in range(3):
            await s.post(quick.url())
        assert quick.connections_accepted == 1
        for task in hanging:
            task.cancel()
        await asyncio.wait(hanging)
        for n in range(20):
            s.dns.records[f"host{n}.test"] = ["127.0.0.1"]
            await s.post(quick.url(host=f"host{n}.test"))
        await until(lambda: len(quick.open_connections) <= 4)


async def test_cancelled_send_hangs_up_and_disturbs_no_other():
    async with Receiver(hang_on_slow) as receiver, sending() as s:
        doomed, other = (asyncio.create_task(s.post(receiver.url("/slow"))) for _ in range(2))
        await receiver.wait_for(2)
        doomed.cancel()
        with pytest.raises(asyncio.CancelledError):
            await doomed
        await until(lambda: len(receiver.open_connections) == 1)
        assert (await s.post(receiver.url())).status == 200
        assert not other.done()
        await s.sender.aclose()
        with pytest.raises(asyncio.CancelledError):
            await other


async def test_late_answer_is_not_taken_for_the_next_sends():
    async with Receiver(hang_on_slow) as receiver, sending() as s:
        assert (await s.post(receiver.url("/slow"), timeout_s=0.1)).reason == Reason.TIMED_OUT
        assert (await s.post(receiver.url())).status == 200
        await until(lambda: len(receiver.open_connections) == 1)


async def test_payload_is_let_go_after_the_send():
    body = bytes(100_000)
    async with Receiver() as receiver, sending() as s:
        references = sys.getrefcount(body)
        await s.post(receiver.url(), body=body)
        assert sys.getrefcount(body) == references


async def test_closed_port_is_a_failed_connection():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        async with sending({"down.test": ["127.0.0.1"]}) as s:
            url = f"http://u:s3cret@down.test:{closed.getsockname()[1]}/?token=s3cret"
            results = [await s.post(url) for _ in range(2)]
    refused = "No connection could be made: Connection refused."
    assert results == [Unreachable(Reason.CONNECTION_FAILED, refused)] * 2


@contextmanager
def descriptors_left(count):
    gc.collect()
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    taken = [os.open(os.devnull, os.O_RDONLY) for _ in range(count + 1)]
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(taken) + 1, limits[1]))
    for _ in range(count):
        os.close(taken.pop())
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
        os.close(taken.pop())


@pytest.mark.parametrize("left", [0, 1])
async def test_running_out_of_descriptors_is_not_blamed_on_the_receiver(left):
    async with Receiver() as receiver, sending() as s:
        with descriptors_left(left):
            result = await s.post(receiver.url())
        assert "fault on its own machine: Too many open files" in result.error
        assert (await s.post(receiver.url())).status == 200
