"""Appends events, durably and in order."""

import asyncio
import logging
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any

from aiokafka import AIOKafkaProducer, TopicPartition
from aiokafka.errors import KafkaError

from hookledger_common.batching import Batcher
from hookledger_common.errors import TooLarge
from hookledger_common.events import AttemptEvent, DeliveryEvent
from hookledger_common.kafka.records import encode, pack
from hookledger_common.kafka.topics import Topics
from hookledger_common.settings import MIB

logger = logging.getLogger(__name__)

MAX_CHANGE_BYTES = 2 * MIB
"""Within every topic's limit. The producer would retry a record past that, and stall the rest."""
Item = tuple[TopicPartition, bytes]


class Writer:
    """Durable means that Kafka has the event on every in-sync replica.

    Without a `timeout_s` it waits for as long as Kafka is away. With one it raises `Unavailable`
    instead; the event may have been written by then, but is not sent again afterwards.
    """

    def __init__(
        self, topics: Topics, connection: dict[str, Any], *, timeout_s: float | None
    ) -> None:
        self.backlog = 0
        """Events that are not yet durable."""
        self.ends: dict[TopicPartition, int] = {}
        """For each partition, the offset after this writer's last durable record."""
        self._topics = topics
        self._job_retries = TopicPartition(topics.job_retries, 0)
        self._connection = connection
        self._producer: AIOKafkaProducer | None = None
        self._batcher: Batcher[Item | None, dict[bytes, int]] = Batcher(
            self._write, needs="Kafka", timeout_s=timeout_s
        )
        self._retired: asyncio.Queue[AIOKafkaProducer] = asyncio.Queue()

    def post(
        self,
        partition: TopicPartition,
        event: DeliveryEvent | AttemptEvent,
        then: Callable[[], object] | None = None,
        *,
        linger_s: float = 0,
    ) -> None:
        """The event is durable when `then` is called, or when a `flush` in this turn is done."""
        self.backlog += 1
        self._batcher.post((partition, encode(event)), then, linger_s=linger_s)

    def post_job_retry(self, record: bytes) -> None:
        """Other services read this topic, so each record goes as it is."""
        self.backlog += 1
        self._batcher.post((self._job_retries, record), None, linger_s=0)

    async def append_config(self, record: bytes) -> int:
        """Returns the record's offset."""
        if len(record) > MAX_CHANGE_BYTES:
            raise TooLarge(f"Stored, this change is over the limit of {MAX_CHANGE_BYTES} bytes.")
        self.backlog += 1
        return (await self._batcher.submit((self._topics.config, record)))[record]

    def flush(self) -> asyncio.Future[Any]:
        """Done once everything appended so far is."""
        return self._batcher.submit(None)

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._batcher.run())
            while True:
                await _abort(await self._retired.get())

    async def aclose(self) -> None:
        self._retire()
        while not self._retired.empty():
            await _abort(self._retired.get_nowait())

    async def _write(self, items: list[Item | None]) -> dict[bytes, int]:
        events: defaultdict[TopicPartition, list[bytes]] = defaultdict(list)
        for item in items:
            if item:
                events[item[0]].append(item[1])
        count = sum(map(len, events.values()))
        changes = events.pop(self._topics.config, [])
        records = [(self._topics.config, change) for change in changes]
        records += [(self._job_retries, retry) for retry in events.pop(self._job_retries, ())]
        records += [(partition, r) for partition, batch in events.items() for r in pack(batch)]
        try:
            return dict(zip(changes, await self._produce(records), strict=False))
        finally:
            self.backlog -= count

    async def _produce(self, records: list[Item]) -> list[int]:
        """The producer retries by itself, without duplicates, until an error breaks it for good."""
        offsets: list[int] = []
        while len(offsets) < len(records):
            sent: list[asyncio.Future[Any]] = []
            try:
                producer = self._producer or await self._connect()
                for (topic, number), value in records[len(offsets) :]:
                    sent.append(await producer.send(topic, value, partition=number))
                for future in sent:
                    result = await future
                    offsets.append(result.offset)
                    self.ends[result.topic_partition] = result.offset + 1
            except KafkaError as error:
                logger.warning("An append failed, and will be made again: %r", error)
                self._retire(sent)
                await asyncio.sleep(0.5)
            except asyncio.CancelledError:
                self._retire(sent)
                raise
        return offsets

    async def _connect(self) -> AIOKafkaProducer:
        self._producer = AIOKafkaProducer(
            **self._connection,
            acks="all",
            enable_idempotence=True,
            max_batch_size=self._topics.max_record_bytes // 2,
            max_request_size=self._topics.max_record_bytes,
            # A batch that has no leader for this long fails, and could then be written twice.
            request_timeout_ms=120_000,
        )
        await self._producer.start()
        return self._producer

    def _retire(self, unanswered: Iterable[asyncio.Future[Any]] = ()) -> None:
        for future in unanswered:
            if not future.cancel() and not future.cancelled():
                future.exception()
        if self._producer:
            self._retired.put_nowait(self._producer)
            self._producer = None


async def _abort(producer: AIOKafkaProducer) -> None:
    """`stop()` would go on sending what the producer holds until Kafka is back."""
    producer._closed = True
    if sender := producer._sender.sender_task:
        sender.cancel()
        # The sender waits for its request in flight, which closing the connection ends.
        await producer.client.close()
        await asyncio.gather(sender, return_exceptions=True)
    await producer.client.close()
