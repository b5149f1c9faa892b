"""Single faults that must each wait out a deadline or a restart."""

import asyncio
import re
from contextlib import closing
from signal import SIGKILL, SIGTERM

from pymongo import MongoClient

from hookledger import Hookledger
from hookledger_cli.ports import free_ports
from tests.faults.evidence import read_answers
from tests.faults.outages import complaint, ride_out_kafka, ride_out_mongodb, stopped
from tests.faults.workload import Workload
from tests.support.cluster import Cluster
from tests.support.command import hookledger
from tests.support.receiver import Receiver, hang
from tests.support.waiting import finished


async def test_stopped_kafka_gives_503_and_fails_health(cluster, hl, app, receiver):
    await ride_out_kafka(cluster, hl, app, receiver, stopped)


async def test_stopped_mongodb_stops_only_keyed_publishes(cluster, hl, app, receiver):
    await ride_out_mongodb(cluster, hl, app, receiver, stopped)


async def test_interrupted_attempt_is_retried_and_a_third_fails_the_delivery(cluster, hl, app):
    async with Receiver(hang) as receiver:
        await hl.create_endpoint(app, receiver.url(), policy="none", timeout_seconds=2)
        await hl.publish(app, "ping", {})
        for count in (1, 2, 3):
            await receiver.wait_for(count, within_s=60)
            await cluster["dispatcher"].stop(SIGKILL)
            cluster["dispatcher"].start()
        (delivery,) = await finished(hl, app, within_s=60)

    assert (delivery.status, delivery.reason) == ("failed", "interrupted")
    assert [a.outcome for a in delivery.attempts] == ["retrying", "retrying", "failed"]
    assert all("stopped midway" in attempt.error for attempt in delivery.attempts)
    assert len(receiver.requests) == 3


async def test_health_fails_when_a_consumer_stalls(cluster, hl, app):
    with closing(MongoClient(cluster.servers.mongo_url)) as mongo:
        # Writes now wait, while pings and heartbeats go on.
        mongo.admin.command("fsync", lock=True)
        try:
            for _ in range(3):
                await hl.publish(app, "ping", {})
                await asyncio.sleep(0.5)
            assert await complaint(cluster["query"], "progress") == "query stopped reading"
        finally:
            mongo.admin.command("fsyncUnlock")
    await cluster.healthy()


async def test_rebuild_refuses_while_the_services_run(cluster, hl, app):
    message = await hl.publish(app, "ping", {})
    status, output = await cluster.command("rebuild", "--yes")
    assert status != 0
    assert "is running. Stop the services, then rebuild." in output
    assert await hl.get_message(app, message.id) == message


async def test_verify_passes_under_traffic(servers, tmp_path):
    with Cluster(servers, tmp_path) as cluster:
        async with Workload(cluster, 1) as workload, workload.publishing():
            await workload.receiver.wait_for(100, within_s=60)
            for _ in range(3):
                status, output = await cluster.command("verify")
                assert status == 0, output
                assert "MongoDB agrees with Kafka" in output


async def test_rebuild_and_verify_find_the_data_of_up(tmp_path, receiver):
    async def command(*arguments):
        with hookledger(*arguments, "--data-dir", tmp_path) as run:
            return await asyncio.to_thread(run.finish), run.output

    async def during_up(use):
        port, kafka_port = free_ports(2)
        flags = ("--port", port, "--kafka-port", kafka_port, "--allow-network", "127.0.0.0/8")
        with hookledger("up", "--data-dir", tmp_path, *flags) as up:
            await asyncio.to_thread(up.wait_for, "Hookledger is ready")
            url, token = re.search(r"Address +(\S+)\s+Token +(\S+)", up.output).groups()
            async with Hookledger(url, token) as hl:
                result = await use(hl)
            await asyncio.to_thread(up.finish, SIGTERM)
        return result

    async def deliver(hl):
        app = (await hl.create_app("Acme")).id
        await hl.create_endpoint(app, receiver.url())
        await hl.publish(app, "ping", {})
        await finished(hl, app)
        verified, refused = await asyncio.gather(command("verify"), command("rebuild", "--yes"))
        assert verified[0] == 0
        assert "Stop the services" in refused[1]
        return await read_answers(hl)

    before = await during_up(deliver)
    status, output = await command("rebuild", "--yes")
    assert (status, "Rebuilt 1 deliveries" in output) == (0, True), output
    assert await during_up(read_answers) == before
    assert len(receiver.requests) == 1
