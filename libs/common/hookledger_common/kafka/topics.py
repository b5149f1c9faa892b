"""The topics: their names, how they are made, and what is checked at start."""

import zlib
from typing import Any

from aiokafka import TopicPartition
from aiokafka.admin import AIOKafkaAdminClient, NewTopic
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType
from aiokafka.errors import KafkaError, NoError, TopicAlreadyExistsError, for_code

from hookledger_common.clock import DAY_MS
from hookledger_common.settings import MIB, Settings, StartupError

SPARE_DAYS = 3


class Topics:
    def __init__(self, settings: Settings) -> None:
        self.prefix = prefix = settings.topic_prefix
        self.requests = f"{prefix}.requests"
        self.job_retries = f"{prefix}.job-retries"
        self.deliveries = f"{prefix}.deliveries"
        self.attempts = f"{prefix}.attempts"
        self.config = TopicPartition(f"{prefix}.config", 0)
        self.partitions = 0
        """Of `deliveries` and of `attempts`. Known once `ensure` has run."""
        self.max_record_bytes = settings.max_payload_bytes + 2 * MIB
        self._settings = settings

    def partition_of(self, app_id: str) -> int:
        return zlib.crc32(app_id.encode()) % self.partitions

    def deliveries_at(self, partition: int) -> TopicPartition:
        return TopicPartition(self.deliveries, partition)

    def attempts_at(self, partition: int) -> TopicPartition:
        return TopicPartition(self.attempts, partition)

    def group(self, service: str) -> str:
        return f"{self.prefix}.{service}"

    async def ensure(self, admin: AIOKafkaAdminClient) -> None:
        """Raises `KafkaError` for what may pass, and `StartupError` for what needs an operator."""
        wanted = self._wanted()
        existing = set(await admin.list_topics())
        if missing := [topic for topic in wanted if topic.name not in existing]:
            await _create(admin, missing)
        sizes = {}
        for topic in await admin.describe_topics([topic.name for topic in wanted]):
            _raise_for(topic["error_code"])
            sizes[topic["topic"]] = len(topic["partitions"])
        if sizes[self.deliveries] != sizes[self.attempts] or sizes[self.config.topic] != 1:
            raise StartupError(
                f"{self.deliveries} and {self.attempts} need the same number of partitions, "
                f"and {self.config.topic} needs one. They have {sizes}."
            )
        for topic in wanted:
            _check(topic, await _configs(admin, topic.name))
        self.partitions = sizes[self.deliveries]

    def _wanted(self) -> list[NewTopic]:
        settings = self._settings
        shared = {
            "cleanup.policy": "delete",
            "max.message.bytes": self.max_record_bytes,
            "message.timestamp.type": "LogAppendTime",
            "min.insync.replicas": min(2, settings.replicas),
            "retention.bytes": -1,
        }
        kept_ms = round((settings.retention_days + SPARE_DAYS) * DAY_MS)
        expiring = shared | {"retention.ms": kept_ms, "segment.ms": DAY_MS // 4}
        return [
            NewTopic(name, partitions, settings.replicas, topic_configs=_as_text(configs))
            for name, partitions, configs in (
                (self.config.topic, 1, shared | {"retention.ms": -1}),
                (self.requests, settings.partitions, expiring),
                (self.job_retries, 1, expiring),
                (self.deliveries, settings.partitions, expiring),
                (self.attempts, settings.partitions, expiring),
            )
        ]


def _as_text(configs: dict[str, Any]) -> dict[str, str]:
    return {name: str(value) for name, value in configs.items()}


def _raise_for(error_code: int) -> None:
    if error_code:
        raise for_code(error_code)()


async def _create(admin: AIOKafkaAdminClient, topics: list[NewTopic]) -> None:
    # Errors come back as values.
    for name, code, message in (await admin.create_topics(topics)).topic_errors:
        error: type[KafkaError] = for_code(code)
        if error.retriable:
            raise error(message)
        if error not in (NoError, TopicAlreadyExistsError):
            raise StartupError(
                f"Kafka refused to create {name}: {message} "
                "With fewer than three brokers, lower HOOKLEDGER_REPLICAS."
            )


async def _configs(admin: AIOKafkaAdminClient, topic: str) -> dict[str, str]:
    (response,) = await admin.describe_configs([ConfigResource(ConfigResourceType.TOPIC, topic)])
    error_code, *_, entries = response.resources[0]
    _raise_for(error_code)
    return {name: value for name, value, *_ in entries}


def _check(wanted: NewTopic, actual: dict[str, str]) -> None:
    for name in ("cleanup.policy", "max.message.bytes", "retention.bytes", "retention.ms"):
        need, have = wanted.topic_configs[name], actual[name]
        enough = have in (need, "-1") or (need.isdigit() and int(have) >= int(need))
        if not enough:
            raise StartupError(
                f"Topic {wanted.name} has {name}={have}, which would lose or refuse records. "
                f"Set it to {need}."
            )
