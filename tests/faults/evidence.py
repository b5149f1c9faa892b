"""What a run leaves behind: what publishers were told, receivers saw, and the ledger says."""

from collections import defaultdict
from dataclasses import dataclass, field

from aiokafka import AIOKafkaConsumer, TopicPartition

from hookledger_common.events import AttemptAbandoned, AttemptFinished, AttemptStarted
from hookledger_common.kafka.records import ATTEMPTS, DELIVERIES


@dataclass
class Answers:
    """The read API's rows, by id."""

    messages: dict
    deliveries: dict
    attempts: dict


@dataclass
class Evidence:
    publishes: list
    endpoints: dict
    strikes: list
    requests: list
    probe: list
    """The requests for a run of messages, during which one of their endpoints was stuck."""
    events: list
    """Both topics, as (when Kafka appended it, event)."""
    answers: Answers
    verify: tuple[int, str] | None = None
    refilled: Answers | None = None
    """The answers once MongoDB had been dropped and filled again."""
    late_requests: list = field(default_factory=list)

    def of(self, kind):
        return [(at, event) for at, event in self.events if isinstance(event, kind)]

    def starts(self):
        """By delivery: (when appended, start) for those whose request may have left."""
        abandoned = {event.id for _, event in self.of(AttemptAbandoned)}
        starts = [(at, e) for at, e in self.of(AttemptStarted) if e.id not in abandoned]
        return grouped(starts, lambda start: start[1].delivery)

    def outcomes(self):
        return grouped(self.of(AttemptFinished), lambda outcome: outcome[1].delivery)

    def received(self):
        return grouped(self.requests, lambda request: request.headers["idempotency-key"])


def grouped(items, key):
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return groups


async def read_events(cluster):
    """Straight from Kafka, through none of the services' readers."""
    events = []
    bootstrap = cluster.servers.kafka_bootstrap
    async with AIOKafkaConsumer(bootstrap_servers=bootstrap, fetch_max_wait_ms=10) as consumer:
        for topic, codec in (("deliveries", DELIVERIES), ("attempts", ATTEMPTS)):
            partitions = [
                TopicPartition(cluster.topic(topic), n) for n in range(cluster.partitions)
            ]
            consumer.assign(partitions)
            await consumer.seek_to_beginning()
            for partition, end in (await consumer.end_offsets(partitions)).items():
                while await consumer.position(partition) < end:
                    record = await consumer.getone(partition)
                    events += [(record.timestamp / 1000, e) for e in codec.events(record)]
    return events


async def read_answers(hl, *apps):
    """Of these apps, or of all."""
    answers = Answers({}, {}, {})
    for app in apps or [app.id async for app in hl.apps()]:
        answers.messages |= await _rows(hl, f"/app/{app}/msg")
        answers.deliveries |= await _rows(hl, "/delivery", app=app)
        answers.attempts |= await _rows(hl, "/attempt", app=app)
    return answers


async def _rows(hl, route, **query):
    rows, query = {}, query | {"limit": 250}
    while True:
        page = (await hl.http.get(route, params=query)).raise_for_status().json()
        rows |= {row["id"]: row for row in page["data"]}
        if page["done"]:
            return rows
        query["iterator"] = page["iterator"]
