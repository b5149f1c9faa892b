"""The collections of history, and their indexes."""

import asyncio
from dataclasses import dataclass

from pymongo import IndexModel

from hookledger_common.history.search import Period
from hookledger_common.ids import first_id_at
from hookledger_common.mongo import Collection, Document
from hookledger_common.read_model import ReadModel

Index = list[tuple[str, int]]


def _index(*fields: str) -> Index:
    return [(field, 1) for field in fields]


BY_ID = _index("_id")
BY_APP = _index("app", "_id")
BY_ENDPOINT = _index("endpoint", "status", "_id")
BY_TAG = _index("tags", "app", "_id")


@dataclass(frozen=True)
class Table:
    name: str
    prefix: str
    state: tuple[str, ...] = ()
    """The labels that change, and so are no part of a row's series."""
    counted: tuple[str, ...] = ()
    """Other fields that a tally reads. With these in the index, counting fetches no row."""

    @property
    def by_series(self) -> Index:
        return _index("series", *self.state, "_id", *self.counted)

    def of(self, model: ReadModel) -> Collection:
        collection: Collection = getattr(model, self.name)
        return collection

    def ids_in(self, period: Period) -> Document:
        start, end = (first_id_at(self.prefix, ms) for ms in (period.start_ms, period.end_ms))
        return {"$gte": start, "$lt": end}


MESSAGES = Table("messages", "msg")
DELIVERIES = Table("deliveries", "dlv", ("status", "reason"))
ATTEMPTS = Table("attempts", "atmpt", counted=("timing",))
REFUSALS = Table("refusals", "ref")


async def prepare(model: ReadModel) -> None:
    """Each whole index costs every delivery time. Those on a field that few rows have do not."""
    others = {
        MESSAGES: [
            IndexModel(BY_APP),
            _partial(_index("eventId", "app")),
            _partial(_index("payloadUntil")),
        ],
        DELIVERIES: [IndexModel(BY_ENDPOINT), _partial(_index("job", "app"))],
        ATTEMPTS: [],
        REFUSALS: [_partial(_index("repeats"))],
    }
    await asyncio.gather(
        *(
            table.of(model).create_indexes([IndexModel(table.by_series), _partial(BY_TAG), *more])
            for table, more in others.items()
        )
    )


def _partial(index: Index) -> IndexModel:
    return IndexModel(index, partialFilterExpression={index[0][0]: {"$exists": True}})
