"""The labels behind each cell. They are read from any one of its rows, and never change."""

from collections.abc import Collection, Iterable

from hookledger_common.history.search import Test
from hookledger_common.history.series import LABELS, OUTCOME_LABELS
from hookledger_common.history.tables import Table
from hookledger_common.history.tallies import Cells, split_cell, state_of
from hookledger_common.mongo import Document
from hookledger_common.read_model import ReadModel

_MOST_KEPT = 30_000
_SERIES_AT_ONCE = 5000


class Catalogue:
    def __init__(self, model: ReadModel, table: Table) -> None:
        self._table = table
        self._rows = table.of(model)
        self._known: dict[int, Document] = {}

    async def labels(self, cells: Collection[int]) -> dict[int, Document]:
        """Leaves out a cell whose series has no rows any more."""
        found = {cell: labels for cell in cells if (labels := self._known.get(cell))}
        missing = [cell for cell in cells if cell not in found]
        for start in range(0, len(missing), _SERIES_AT_ONCE):
            read = await self._read(missing[start : start + _SERIES_AT_ONCE])
            if len(self._known) + len(read) > _MOST_KEPT:
                self._known.clear()
            self._known |= read
            found |= read
        return found

    async def _read(self, cells: list[int]) -> dict[int, Document]:
        names = LABELS if self._table.state else LABELS + OUTCOME_LABELS
        # MongoDB answers this shape by skipping through the index, one row for each series.
        stages: list[Document] = [
            {"$match": {"series": {"$in": list({split_cell(cell)[0] for cell in cells})}}},
            {"$sort": {"series": 1}},
            {"$group": {"_id": "$series", **{name: {"$first": f"${name}"} for name in names}}},
        ]
        by_series = {
            row["_id"]: {name: row[name] for name in names if row[name] is not None}
            for row in await self._rows.aggregate(stages, batchSize=len(cells) + 1).to_list(None)
        }
        return {
            cell: by_series[series] | (state_of(spare) if self._table.state else {})
            for cell, (series, spare) in zip(cells, map(split_cell, cells), strict=True)
            if series in by_series
        }


class Sieve:
    """Applies one read's test to cells, once for each."""

    def __init__(self, catalogue: Catalogue, test: Test) -> None:
        self.passed: dict[int, Document] = {}
        """The labels of the cells that have passed."""
        self._catalogue = catalogue
        self._test = test
        self._judged: set[int] = set()

    async def sift(self, cells: Iterable[tuple[int, int]]) -> Cells:
        counts = dict(cells)
        if new := counts.keys() - self._judged:
            labels = await self._catalogue.labels(new)
            self.passed |= {cell: each for cell, each in labels.items() if self._test(each)}
            self._judged |= new
        return {cell: counts[cell] for cell in counts.keys() & self.passed.keys()}
