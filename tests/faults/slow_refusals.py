"""What a service refuses to run on, since carrying on would lose deliveries."""

import os
from contextlib import asynccontextmanager

import msgspec
import pytest
from aiokafka.admin import AIOKafkaAdminClient, NewPartitions, NewTopic

from tests.support.cluster import Cluster
from tests.support.kafka import produce
from tests.support.waiting import eventually


@pytest.fixture
def bare(servers, tmp_path):
    with Cluster(servers, tmp_path, services=()) as nothing_running:
        yield nothing_running


@asynccontextmanager
async def administering(cluster):
    admin = AIOKafkaAdminClient(bootstrap_servers=cluster.servers.kafka_bootstrap)
    try:
        await admin.start()
        yield admin
    finally:
        await admin.close()


async def refusal(cluster, service="retry-scheduler", **settings):
    status, output = await cluster.command("serve", service, within_s=60, **settings)
    assert status == os.EX_CONFIG, output
    assert "Traceback" not in output
    return output.splitlines()[-1]


async def test_wrong_encryption_key_is_named(cluster):
    said = await refusal(cluster, encryption_key="not the key that the others were given")
    assert "another HOOKLEDGER_ENCRYPTION_KEY" in said


async def test_topic_that_would_expire_records_is_refused(bare):
    async with administering(bare) as admin:
        configs = {"retention.ms": "60000", "max.message.bytes": str(2**24)}
        await admin.create_topics([NewTopic(bare.topic("attempts"), 2, 1, topic_configs=configs)])
    assert f"{bare.topic('attempts')} has retention.ms=60000" in await refusal(bare)


async def test_resized_topics_are_refused(bare):
    await (ingest := bare.add("ingest")).healthy()
    ingest.kill()
    async with administering(bare) as admin:
        await admin.create_partitions({bare.topic("deliveries"): NewPartitions(3)})
        assert "need the same number of partitions" in await refusal(bare)
        await admin.create_partitions({bare.topic("attempts"): NewPartitions(3)})
        assert "resized from 2 partitions to 3" in await refusal(bare)


async def test_unknown_record_version_stops_its_readers_loudly(bare):
    dispatcher, scheduler = bare.add("dispatcher"), bare.add("retry-scheduler")
    await bare.healthy()
    newer = msgspec.msgpack.encode([["message.accepted/2", "msg_1"]])
    await produce(bare, [newer], topic="deliveries")
    await eventually(lambda: not dispatcher.running, 30)
    await produce(bare, [msgspec.msgpack.encode(["config.changed/2"])], topic="config")
    await eventually(lambda: not scheduler.running, 30)

    for replica, topic in ((dispatcher, "deliveries"), (scheduler, "config")):
        assert replica.process.returncode == os.EX_CONFIG, replica.log
        last_line = replica.log.splitlines()[-1]
        assert f"Offset 0 of {bare.topic(topic)}-0 cannot be read" in last_line
        assert "upgrade this service" in last_line
