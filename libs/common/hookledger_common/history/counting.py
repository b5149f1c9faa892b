"""Exact counts of the history that a search matches, less what is gone."""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Sequence
from itertools import pairwise
from typing import TypeVar

from hookledger_common.clock import now_ms
from hookledger_common.history.catalogue import Sieve
from hookledger_common.history.changes import uncounted
from hookledger_common.history.durations import UNTIMED, longest_in
from hookledger_common.history.history import History
from hookledger_common.history.paging import Paging
from hookledger_common.history.rollups import Rollups
from hookledger_common.history.search import Period, Search
from hookledger_common.history.series import series_of
from hookledger_common.history.survey import Survey
from hookledger_common.history.tables import ATTEMPTS, DELIVERIES, Table
from hookledger_common.history.tallies import DURATIONS, OF_TABLE, Tally, split_cell
from hookledger_common.ids import time_of
from hookledger_common.mongo import Document

Key = TypeVar("Key", bound=Hashable)
_WHOLE_PAGES = Paging(1000, None, descending=True, backwards=False)


async def count(
    history: History, table: Table, search: Search, key: Callable[[Document], Key]
) -> Counter[Key]:
    """By a key of the rows' labels."""
    (counts,) = await count_in(history, table, search, key, [search.period])
    return counts


async def count_in(
    history: History,
    table: Table,
    search: Search,
    key: Callable[[Document], Key],
    periods: Sequence[Period],
) -> list[Counter[Key]]:
    """The same for each of several periods."""
    if search.message:
        rows = await _all_rows(history, table, search)
        return [
            Counter(key(row) for row in rows if p.start_ms <= time_of(row["_id"]) < p.end_ms)
            for p in periods
        ]
    survey, at_ms = await _survey(history, OF_TABLE[table], search), now_ms()
    counts = [Counter[Key]() for _ in periods]
    for era in await _eras(history, table, search.app, at_ms):
        sieve = _sieve(history, table, search, era, at_ms)
        parts = {i: part for i, p in enumerate(periods) if (part := p & era & search.period)}
        found = await asyncio.gather(*(survey.count(part, sieve) for part in parts.values()))
        for index, cells in zip(parts, found, strict=True):
            for cell, rows_in_cell in (await sieve.sift(cells.items())).items():
                counts[index][key(sieve.passed[cell])] += rows_in_cell
    return counts


async def durations(history: History, app: str, period: Period) -> dict[str, Counter[int]]:
    """For each endpoint, how many timed attempts took up to each number of milliseconds."""
    by_series: defaultdict[int, Counter[int]] = defaultdict(Counter)
    survey = await _survey(history, DURATIONS, Search(app, period=period))
    for cell, attempts in (await survey.count(period)).items():
        series, step = split_cell(cell)
        if step != UNTIMED:
            by_series[series][longest_in(step)] = attempts
    return {id_: by_series[series_of(app, id_)] for id_ in history.config.endpoints_of(app)}


async def _survey(history: History, tally: Tally, search: Search) -> Survey:
    changes = await uncounted(history.model, tally.table)
    return Survey(Rollups(history.model, tally), changes, search.app, search.period)


async def _eras(history: History, table: Table, app: str | None, at_ms: int) -> list[Period]:
    """Periods within which a row's labels alone say whether it is gone."""
    bounds = {Period().start_ms, Period().end_ms}
    if table is not ATTEMPTS:
        bounds.update(max(cutoff, 0) for cutoff in history.forgetting.cutoffs(at_ms))
    if erasures := history.config.channel_erasures:
        swept = (await history.model.erasures.find_one({"_id": "done"}) or {}).get("channels", 0)
        bounds.update(time_of(each.id) for each in erasures[swept:] if app in (None, each.app))
    return [Period(*pair) for pair in pairwise(sorted(bounds))]


def _sieve(history: History, table: Table, search: Search, era: Period, at_ms: int) -> Sieve:
    # By the era's end, since an erasure that is already swept may lie in the middle of it.
    matches, forgetting, last_ms = search.test(history.config), history.forgetting, era.end_ms - 1
    may_be_outlived = table is DELIVERIES and last_ms < forgetting.cutoffs(at_ms)[1]

    def test(labels: Document) -> bool:
        return (
            matches(labels)
            and not forgetting.is_erased(labels, last_ms)
            and not (may_be_outlived and forgetting.is_outlived(labels, last_ms, at_ms))
        )

    return Sieve(history.finders[table].catalogue, test)


async def _all_rows(history: History, table: Table, search: Search) -> list[Document]:
    """For one message, which has few."""
    return [row async for rows in history.pages(table, search, _WHOLE_PAGES) for row in rows]
