"""Publishes the records of the `requests` topic."""

import logging
from collections import defaultdict

import msgspec
from aiokafka import ConsumerRecord, TopicPartition

from hookledger_common.errors import Invalid, Refusal, Unavailable
from hookledger_common.events import Via
from hookledger_common.ids import id_for_position
from hookledger_common.kafka.group import Lease
from hookledger_common.runtime import Runtime
from hookledger_common.tasks import finishing
from hookledger_ingest import cloudevents
from hookledger_ingest.drafts import Draft, MessageIn, decode, draft
from hookledger_ingest.publisher import Publisher
from hookledger_ingest.refusal_log import RefusalLog

logger = logging.getLogger(__name__)

SERVICE = "requests"


class PublishRequest(MessageIn, kw_only=True):
    """A message to publish, and the id or uid of its app."""

    app: str


_REQUEST = msgspec.json.Decoder(PublishRequest)


class Requests:
    def __init__(self, runtime: Runtime, publisher: Publisher, refusals: RefusalLog) -> None:
        self._log = runtime.log
        self._settings = runtime.settings
        self._publisher = publisher
        self._refusals = refusals
        # An outage or a failed commit must not make this process publish a record again.
        self._reached: dict[int, int] = {}
        self._done: defaultdict[int, set[int]] = defaultdict(set)
        self.group = runtime.group(SERVICE, runtime.topics.requests, self._own)

    async def _own(self, lease: Lease) -> None:
        """An outage ends this before the commit, so it stalls the partition and refuses nothing."""
        partition = TopicPartition(self._log.topics.requests, lease.partition)
        committed, _ = await self._log.committed(SERVICE, partition)
        offset = max(committed, self._reached.get(lease.partition, 0))
        async with self._log.cursor(partition, offset, watch=SERVICE) as cursor:
            lease.ready()
            while True:
                if records := await cursor.poll():
                    await lease.held()
                    await finishing(self._publish(records, lease))

    async def _publish(self, records: list[ConsumerRecord], lease: Lease) -> None:
        done = self._done[lease.partition]
        todo = [record for record in records if record.offset not in done]
        parsed = [self._draft(record) for record in todo]
        for index, each in enumerate(parsed):
            if isinstance(each, Draft) and each.new_app:
                parsed[index] = await self._with_app(each)
        outage, refused = None, []
        for record, outcome in zip(todo, await self._publisher.publish_valid(parsed), strict=True):
            if isinstance(outcome, Unavailable):
                outage = outcome
            elif isinstance(outcome, Refusal):
                refused.append((record, outcome))
            else:
                done.add(record.offset)
        # Before the commit: the log is the only place where their publishers can learn of these.
        await self._refusals.append_records(refused)
        for record, refusal in refused:
            done.add(record.offset)
            where = f"offset {record.offset} of {record.topic}-{record.partition}"
            logger.warning("Refused %s: %s: %r", where, refusal.code, str(refusal))
        if outage:
            raise outage
        self._reached[lease.partition] = reached = records[-1].offset + 1
        self._done[lease.partition] = {offset for offset in done if offset >= reached}
        await lease.commit(reached, "")

    def _draft(self, record: ConsumerRecord) -> Draft | Refusal:
        try:
            made = self._read(record)
        except Refusal as refusal:
            return refusal
        source = f"{record.topic}-{record.partition}"
        made.id = id_for_position("msg", record.timestamp, source, record.offset)
        made.via = Via.KAFKA
        return made

    def _read(self, record: ConsumerRecord) -> Draft:
        value = record.value or b""
        headers = {name.lower(): (text or b"").lower() for name, text in record.headers}
        if headers.get("content-type", b"").startswith(b"application/cloudevents"):
            return cloudevents.from_structured(value, self._settings)
        if "ce_specversion" in headers:
            return cloudevents.from_binary(record.headers, value, self._settings)
        try:
            request = decode(_REQUEST, value)
        except Invalid:
            if not cloudevents.is_structured(value):
                raise
            return cloudevents.from_structured(value, self._settings)
        # Without the app, so that a key repeats the same message over HTTP too.
        fields = MessageIn(*msgspec.structs.astuple(request)[:-1])
        return draft(request.app.strip(), fields, self._settings)

    async def _with_app(self, message: Draft) -> Draft | Refusal:
        try:
            await self._publisher.create_app(message)
        except Unavailable:
            raise
        except Refusal as refusal:
            return refusal
        return message
