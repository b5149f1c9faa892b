"""Promises that need more than one replica, or a restart."""

import asyncio
import secrets
import signal
from contextlib import AsyncExitStack

import pytest
from standardwebhooks import Webhook

from hookledger import HookledgerError
from tests.support.cluster import Cluster
from tests.support.receiver import Receiver
from tests.support.waiting import collect, eventually, finished


@pytest.fixture(scope="module")
def cluster(servers, tmp_path_factory):
    with Cluster(servers, tmp_path_factory.mktemp("replicas"), max_endpoints_per_app=5) as running:
        running.add("ingest").wait_until_healthy()
        yield running


@pytest.fixture
async def clients(cluster):
    """Two replicas of ingest, and query."""
    async with AsyncExitStack() as stack:
        replicas = (cluster["ingest"], cluster.replicas[-1], cluster["query"])
        yield [await stack.enter_async_context(cluster.client(replica)) for replica in replicas]


async def test_you_read_your_own_writes_across_replicas(cluster, clients, receiver):
    first, second, reader = clients
    for count in range(1, 16):
        # Frozen meanwhile, so that it has the request before it has heard of the app.
        cluster.replicas[-1].process.send_signal(signal.SIGSTOP)
        try:
            app = (await first.create_app("Acme")).id
            await first.create_endpoint(app, receiver.url())
            publishing = asyncio.create_task(second.publish(app, "ping", {}))
            await asyncio.sleep(0.005)
        finally:
            cluster.replicas[-1].process.send_signal(signal.SIGCONT)
        message = await publishing
        reads = (reader.get_message(app, message.id), collect(reader.messages(app)))
        fetched, listed, summary = await asyncio.gather(*reads, reader.summary(app=app))
        assert (fetched, listed, summary.total) == (message, [message], 1)
        await receiver.wait_for(count)


async def test_racing_replicas_keep_uids_unique_and_limits_exact(clients, receiver):
    def winners(results):
        assert all(r.status == 409 for r in results if isinstance(r, Exception))
        return [result for result in results if not isinstance(result, HookledgerError)]

    uid = secrets.token_hex(4)
    racing = (client.create_app("Acme", uid=uid) for client in clients[:2] * 5)
    (app,) = winners(await asyncio.gather(*racing, return_exceptions=True))
    racing = (client.create_endpoint(uid, receiver.url()) for client in clients[:2] * 5)
    made = winners(await asyncio.gather(*racing, return_exceptions=True))
    listed = await collect(clients[2].endpoints(app.id))
    assert sorted(e.id for e in listed) == sorted(e.id for e in made)
    assert len(listed) == 5


async def test_accepted_message_and_waiting_retry_outlive_every_service(cluster, hl, app):
    async with Receiver(lambda request: 500) as receiver:
        await hl.put_policy("patient", [3])
        endpoint = await hl.create_endpoint(app, receiver.url(), policy="patient")
        retried = await hl.publish(app, "ping", {"n": 1})
        await eventually(lambda: collect(hl.attempts(app, retried.id)))
        assert await cluster["dispatcher"].stop() == 0
        accepted = await hl.publish(app, "ping", {"n": 2})
        for replica in cluster.replicas:
            replica.kill()

        receiver.respond = lambda request: 200
        await asyncio.gather(*(replica.start().healthy() for replica in cluster.replicas))
        deliveries = await finished(hl, app, 2)

    assert [(d.status, d.attempt_count) for d in deliveries] == [("success", 2), ("success", 1)]
    sent = sorted(request.headers["webhook-id"] for request in receiver.requests)
    assert sent == [retried.id, retried.id, accepted.id]
    webhook = Webhook(await hl.endpoint_secret(app, endpoint.id))
    assert all(webhook.verify(request.body, request.headers) for request in receiver.requests)
