"""What rollups count. It does no input or output.

A tally counts one table's rows by cell. A cell is a series with something in its spare bits: a
delivery's state, or how long an attempt took.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from operator import itemgetter
from typing import Any

from hookledger_common.history.rows import STATUSES
from hookledger_common.history.series import SPARE_BITS
from hookledger_common.history.tables import ATTEMPTS, DELIVERIES, MESSAGES, REFUSALS, Table
from hookledger_common.mongo import Document
from hookledger_common.reasons import Reason

Cells = dict[int, int]
"""How many rows each cell has."""

_SPARE = 2**SPARE_BITS - 1
# Rollups store these numbers, so a new reason goes last, or else needs a rebuild.
_STATES = [(status, reason) for reason in (None, *map(str, Reason)) for status in STATUSES]
_STATE_NUMBERS = {state: number for number, state in enumerate(_STATES)}


@dataclass(frozen=True, eq=False)
class Tally:
    name: str
    table: Table
    group: Any
    """The `_id` of a `$group`."""
    cell_of: Callable[[Any], int]

    def cells_of(self, rows: list[Document]) -> Iterator[int]:
        groups = map(itemgetter(self.group[1:]), rows) if isinstance(self.group, str) else rows
        return map(self.cell_of, groups)


def split_cell(cell: int) -> tuple[int, int]:
    """Its series, and its spare bits."""
    return cell & ~_SPARE, cell & _SPARE


def state_of(spare: int) -> Document:
    status, reason = _STATES[spare]
    return {"status": status, "reason": reason}


def _delivery_cell(group: Document) -> int:
    return int(group["series"]) | _STATE_NUMBERS[group["status"], group.get("reason")]


OF_TABLE = {
    MESSAGES: Tally("messages", MESSAGES, "$series", int),
    ATTEMPTS: Tally("attempts", ATTEMPTS, "$series", int),
    REFUSALS: Tally("refusals", REFUSALS, "$series", int),
    DELIVERIES: Tally(
        "deliveries",
        DELIVERIES,
        {"series": "$series", "status": "$status", "reason": "$reason"},
        _delivery_cell,
    ),
}
DURATIONS = Tally("durations", ATTEMPTS, "$timing", int)
ALL = (*OF_TABLE.values(), DURATIONS)
