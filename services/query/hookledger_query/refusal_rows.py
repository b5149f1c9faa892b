"""How refused publishes are kept in MongoDB."""

import msgspec

from hookledger_common.clock import now_ms
from hookledger_common.events import PublishRefused
from hookledger_common.history.rows import NOBODY, has_payload
from hookledger_common.history.series import series_of
from hookledger_common.kafka.records import encode
from hookledger_common.mongo import Document
from hookledger_common.read_model import ReadModel

_REFUSAL = msgspec.msgpack.Decoder(PublishRefused)


def refusal_row(refusal: PublishRefused) -> Document:
    """A label that is unknown is empty, which no filter asks for."""
    app, context, publisher = refusal.app or "", refusal.context or "", refusal.publisher or NOBODY
    row = {
        "_id": refusal.id,
        "app": app,
        "context": context,
        "publisher": publisher,
        "code": refusal.status_code,
        "series": series_of(app, context, publisher, refusal.status_code),
        "event": encode(msgspec.structs.replace(refusal, body=None)),
        "body": refusal.body,
    }
    return row | {"repeats": refusal.repeats} if refusal.repeats else row


def refusal_in(row: Document) -> PublishRefused:
    return msgspec.structs.replace(_REFUSAL.decode(row["event"]), body=row["body"])


async def without_lost_payloads(model: ReadModel, rows: list[Document]) -> list[Document]:
    """Empties the body of each row that repeats a message whose payload is gone."""
    if not (ids := [row["repeats"] for row in rows if "repeats" in row]):
        return rows
    found = model.messages.find({"_id": {"$in": ids}}, ("expunged", "payloadUntil"))
    lost = set(ids) - {message["_id"] async for message in found if has_payload(message, now_ms())}
    return [row | {"body": None} if row.get("repeats") in lost else row for row in rows]
