"""Follows `config` and `attempts`, and appends the alerts that their records raise.

Its positions are commits in Kafka, made after the alerts are durable. So a crash can repeat an
alert but not lose one, and rebuilding MongoDB does neither.
"""

import asyncio
from collections.abc import Callable

from aiokafka import ConsumerRecord, TopicPartition

from hookledger_common.alerts import is_wanted, message_for, post_message
from hookledger_common.batching import PATIENCE_S
from hookledger_common.clock import DAY_MS, now_ms
from hookledger_common.events import AttemptFinished, MessageAccepted
from hookledger_common.kafka.cursor import Cursor
from hookledger_common.kafka.group import Lease
from hookledger_common.kafka.records import ATTEMPTS
from hookledger_common.runtime import Runtime
from hookledger_common.tasks import finishing
from hookledger_dispatcher import attempt_alerts

Raised = Callable[[ConsumerRecord], list[MessageAccepted]]

_OF_CHANGES, _OF_ATTEMPTS = "endpoint-alerts", "attempt-alerts"
_REST_S = 0.2
_BEHIND_MS = 1000


class Alerting:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._config = runtime.config
        self._log = runtime.log
        self._writer = runtime.writer(timeout_s=PATIENCE_S)
        self.groups = [
            runtime.group(_OF_CHANGES, runtime.topics.config.topic, self._follow_changes),
            runtime.group(_OF_ATTEMPTS, runtime.topics.attempts, self._follow_attempts),
        ]

    async def _follow_changes(self, lease: Lease) -> None:
        partition = self._runtime.topics.config
        offset, _ = await self._log.committed(_OF_CHANGES, partition)
        async with self._log.cursor(partition, offset) as cursor:
            lease.ready()
            while True:
                await self._relay(cursor, lease, self._raised_by_change)

    async def _follow_attempts(self, lease: Lease) -> None:
        partition = self._runtime.topics.attempts_at(lease.partition)
        offset, _ = await self._log.committed(_OF_ATTEMPTS, partition)
        lease.ready()
        while True:
            offset = await self._skip_unwanted(partition, offset, lease)
            async with self._log.cursor(partition, offset) as cursor:
                while self._attempts_matter():
                    await self._relay(cursor, lease, self._raised_by_attempts)
                offset = cursor.offset

    async def _skip_unwanted(self, partition: TopicPartition, offset: int, lease: Lease) -> int:
        """The busiest topic goes unread for as long as no endpoint wants its alerts."""
        while True:
            # In this order, so that nothing is skipped that came after such an endpoint.
            end = await self._log.end(partition)
            await self._runtime.feed.catch_up()
            if self._attempts_matter():
                return offset
            if end > offset:
                await lease.commit(offset := end, "")
            await asyncio.sleep(1)

    def _attempts_matter(self) -> bool:
        return any(is_wanted(self._config, each) for each in attempt_alerts.TYPES)

    async def _relay(self, cursor: Cursor, lease: Lease, raised: Raised) -> None:
        if not (records := await cursor.poll()):
            return
        await self._runtime.feed.catch_up()
        await lease.held()
        # `config` is kept for ever, and Kafka forgets the commits of a group that is long away.
        oldest_ms = now_ms() - self._runtime.settings.retention_days * DAY_MS
        messages = [m for record in records if record.timestamp > oldest_ms for m in raised(record)]
        await finishing(self._append(messages, cursor.offset, lease))
        if cursor.at_ms > now_ms() - _BEHIND_MS:
            await asyncio.sleep(_REST_S)

    async def _append(self, messages: list[MessageAccepted], offset: int, lease: Lease) -> None:
        for message in messages:
            post_message(self._runtime, self._writer, message)
        await self._writer.flush()
        await lease.commit(offset, "")

    def _raised_by_change(self, record: ConsumerRecord) -> list[MessageAccepted]:
        if record.offset in self._config.skipped:
            return []
        return list(self._runtime.seal.open(record.value).alerts)

    def _raised_by_attempts(self, record: ConsumerRecord) -> list[MessageAccepted]:
        return [
            message
            for event in ATTEMPTS.events(record)
            if isinstance(event, AttemptFinished)
            and (alert := attempt_alerts.alert_of(event, self._config))
            and (message := message_for(self._config, alert))
        ]
