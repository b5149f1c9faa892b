"""Finds a table's rows in the order of their ids, reading few that do not match."""

from collections.abc import AsyncIterator, Iterable
from dataclasses import dataclass, field

from hookledger_common.history.catalogue import Catalogue, Sieve
from hookledger_common.history.changes import uncounted
from hookledger_common.history.paging import Paging
from hookledger_common.history.rollups import SCAN_MS, Rollups, add
from hookledger_common.history.search import Period, Test
from hookledger_common.history.survey import Patch, Survey, in_series
from hookledger_common.history.tables import BY_ID, Index, Table
from hookledger_common.history.tallies import OF_TABLE, Cells
from hookledger_common.mongo import Document
from hookledger_common.read_model import ReadModel

_DENSE = 20
"""Where one row in this many matches, reading them all in order beats merging their series."""


@dataclass(frozen=True)
class Wanted:
    test: Test
    period: Period = field(default_factory=Period)
    app: str | None = None
    """If given, no other app's rows pass the test."""
    where: Document = field(default_factory=dict)
    """A condition for MongoDB to apply as well."""
    index: Index | None = None
    """One that leads straight to the rows in `where`. Without it, the rollups show the way."""


class Finder:
    def __init__(self, model: ReadModel, table: Table, *, without: Iterable[str] = ()) -> None:
        """`without` names fields that the rows need not have."""
        self._fields = dict.fromkeys(without, False) or None
        self.catalogue = Catalogue(model, table)
        self._model = model
        self._table = table

    async def rows(self, wanted: Wanted, paging: Paging) -> AsyncIterator[list[Document]]:
        """In batches, each of at most a page and one more."""
        size, order = paging.limit + 1, [("_id", -1 if paging.descending else 1)]
        beyond, past = paging.beyond, "$lt" if paging.descending else "$gt"
        async for query, index in self._queries(wanted, paging):
            while True:
                parts = [query, wanted.where, {"_id": {past: beyond}} if beyond else {}]
                found = self._table.of(self._model).find(
                    {"$and": parts},
                    self._fields,
                    sort=order,
                    hint=index,
                    limit=size,
                    batch_size=size,
                )
                if rows := await found.max_time_ms(SCAN_MS).to_list(None):
                    beyond = rows[-1]["_id"]
                    yield [row for row in rows if wanted.test(row)]
                if len(rows) < size:
                    break

    async def _queries(
        self, wanted: Wanted, paging: Paging
    ) -> AsyncIterator[tuple[Document, Index]]:
        if not (period := wanted.period & paging.period()):
            return
        if wanted.index or not (changes := await uncounted(self._model, self._table)):
            yield {"_id": self._table.ids_in(period)}, wanted.index or BY_ID
            return
        survey = Survey(Rollups(self._model, OF_TABLE[self._table]), changes, wanted.app, period)
        sieve = Sieve(self.catalogue, wanted.test)
        sparse: list[Patch] = []
        async for patch in survey.patches(period, sieve, paging.descending):
            matches = sum(patch.cells.values())
            dense = matches > paging.limit and matches * _DENSE >= patch.among
            if not dense:
                sparse.append(patch)
            if sparse and (dense or sum(each.surely for each in sparse) > paging.limit):
                yield self._query(sparse), self._table.by_series
                sparse = []
            if dense:
                yield self._query([patch]), BY_ID
        if sparse:
            yield self._query(sparse), self._table.by_series

    def _query(self, patches: list[Patch]) -> Document:
        cells: Cells = {}
        for patch in patches:
            add(cells, patch.cells.items())
        periods = [patch.period for patch in patches]
        whole = Period(min(p.start_ms for p in periods), max(p.end_ms for p in periods))
        return {"_id": self._table.ids_in(whole), **in_series(cells)}
