"""Packs events into records, and unpacks them."""

from collections.abc import Iterator
from typing import Generic, TypeVar

import msgspec
from aiokafka import ConsumerRecord

from hookledger_common.events import AttemptEvent, DeliveryEvent
from hookledger_common.settings import StartupError

Event = TypeVar("Event")

RECORD_BYTES = 256 * 1024
"""Only a single larger event makes a record exceed this."""
_RECORD_EVENTS = 2**12

encode = msgspec.msgpack.Encoder().encode


class UnreadableRecord(StartupError):
    """Skipping the record would lose deliveries, so this stops the service."""

    def __init__(self, record: ConsumerRecord, error: Exception) -> None:
        super().__init__(
            f"Offset {record.offset} of {record.topic}-{record.partition} cannot be read: "
            f"{error}. If a newer Hookledger wrote it, upgrade this service."
        )


class Codec(Generic[Event]):
    def __init__(self, decoder: msgspec.msgpack.Decoder[list[Event]]) -> None:
        self._decode = decoder.decode

    def events(self, record: ConsumerRecord) -> list[Event]:
        try:
            return self._decode(record.value)
        except msgspec.DecodeError as error:
            raise UnreadableRecord(record, error) from None


DELIVERIES: Codec[DeliveryEvent] = Codec(msgspec.msgpack.Decoder(list[DeliveryEvent]))
ATTEMPTS: Codec[AttemptEvent] = Codec(msgspec.msgpack.Decoder(list[AttemptEvent]))


def pack(events: list[bytes]) -> Iterator[bytes]:
    """Records that hold these encoded events, in order."""
    record: list[msgspec.Raw] = []
    size = 0
    for event in events:
        if record and (size + len(event) > RECORD_BYTES or len(record) == _RECORD_EVENTS):
            yield encode(record)
            record, size = [], 0
        record.append(msgspec.Raw(event))
        size += len(event)
    yield encode(record)


def first_position(offset: int) -> int:
    """Positions order a partition's events. A record's count up from this, which is never 0."""
    return offset * _RECORD_EVENTS + 1
