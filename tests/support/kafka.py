"""Writes and reads topics as another service would."""

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, TopicPartition


async def produce(cluster, values, *, topic="requests", headers=None):
    """Appends to the first partition, so that the order holds."""
    bootstrap = cluster.servers.kafka_bootstrap
    async with AIOKafkaProducer(bootstrap_servers=bootstrap, max_request_size=2**22) as producer:
        for value in values:
            await producer.send(cluster.topic(topic), value, b"key", 0, headers=headers)


async def records(cluster, topic):
    """The value of every record that is in the topic now."""
    name = cluster.topic(topic)
    count = 1 if topic in ("config", "job-retries") else int(cluster.env["HOOKLEDGER_PARTITIONS"])
    partitions = [TopicPartition(name, number) for number in range(count)]
    bootstrap = cluster.servers.kafka_bootstrap
    async with AIOKafkaConsumer(bootstrap_servers=bootstrap, fetch_max_wait_ms=10) as consumer:
        consumer.assign(partitions)
        await consumer.seek_to_beginning()
        values = []
        for partition, end in (await consumer.end_offsets(partitions)).items():
            while await consumer.position(partition) < end:
                values.append((await consumer.getone(partition)).value)
        return values
