"""What the API must do while a server is away, whether that one is stopped or frozen."""

import asyncio
from contextlib import asynccontextmanager
from signal import SIGCONT, SIGSTOP

from hookledger import HookledgerError
from tests.support.waiting import collect, eventually, finished


@asynccontextmanager
async def frozen(server):
    server.send_signal(SIGSTOP)
    try:
        yield
    finally:
        server.send_signal(SIGCONT)


@asynccontextmanager
async def stopped(server):
    await asyncio.to_thread(server.stop)
    try:
        yield
    finally:
        await asyncio.to_thread(server.start)


async def statuses(*calls):
    """The server is away until these return, so a call that waits for it ends in a timeout."""
    results = await asyncio.gather(*calls, return_exceptions=True)
    return [result.status if isinstance(result, HookledgerError) else result for result in results]


async def complaint(replica, check):
    async def said():
        return (await replica.checks()).get(check)

    return await eventually(said, 30)


async def ride_out_kafka(cluster, hl, app, receiver, away):
    await hl.create_endpoint(app, receiver.url())
    async with away(cluster.servers.kafka):
        calls = (hl.publish(app, "ping", {"n": 1}), hl.create_app("Late"), hl.summary(app=app))
        assert await statuses(*calls) == [503] * 3
        for replica in cluster.replicas:
            assert await complaint(replica, "kafka") == "Kafka is not answering"
        assert not (await hl.health()).ok

    await cluster.healthy()
    message = await hl.publish(app, "ping", {"n": 2})
    assert [delivery.msg_id for delivery in await finished(hl, app)] == [message.id]


async def ride_out_mongodb(cluster, hl, app, receiver, away):
    await hl.create_endpoint(app, receiver.url())
    known = await hl.publish(app, "ping", {"n": 0})
    await finished(hl, app)
    async with away(cluster.servers.mongo):
        # Alone, so that its claim is the one that a frozen server is left holding.
        assert await statuses(hl.publish(app, "ping", {"n": 3}, idempotency_key="order-3")) == [503]
        unkeyed, made_up, *refused = await statuses(
            hl.publish(app, "ping", {"n": 1}),
            hl.publish(app, "ping", {"n": 2}, idempotency_key="auto_1"),
            hl.summary(app=app),
            collect(hl.messages(app)),
            hl.get_message(app, known.id),
        )
        assert refused == [503] * 3
        sent = {request.headers["webhook-id"] for request in await receiver.wait_for(3)}
        assert sent == {known.id, unkeyed.id, made_up.id}
        assert await complaint(cluster["ingest"], "mongodb") == "MongoDB is not answering"
        assert not (await hl.health()).ok

    # A frozen server makes the refused publish's claim when it wakes. No message stands behind it.
    await cluster.healthy()
    keyed = await hl.publish(app, "ping", {"n": 3}, idempotency_key="order-3")
    assert (await hl.publish(app, "ping", {"n": 3}, idempotency_key="order-3")).id == keyed.id
    assert {delivery.msg_id for delivery in await finished(hl, app, 4)} == {*sent, keyed.id}
    assert len(receiver.requests) == 4
