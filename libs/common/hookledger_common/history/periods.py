"""The parameters that give a range of time."""

import re
from datetime import UTC, date, datetime, time
from typing import Annotated

from fastapi import Depends, Query

from hookledger_common.clock import DAY_MS, to_ms
from hookledger_common.errors import Invalid
from hookledger_common.history.search import Period
from hookledger_common.ids import END_OF_TIME

_DATE = re.compile(r"\d{4}-\d\d-\d\d")
_LOST_PLUS = re.compile(r"(:[\d.]+) (\d\d(?::?\d\d)?)$")
"""A query string turns a `+` that was not escaped into a space."""
_Moment = Annotated[
    str | None, Query(description="An RFC 3339 instant, or a date for that whole UTC day.")
]


def _covered(text: str, *loc: str) -> Period:
    """The milliseconds that `text` names: none if it lies between two."""
    text = text.strip().upper()
    try:
        if _DATE.fullmatch(text):
            start_ms = to_ms(datetime.combine(date.fromisoformat(text), time(), UTC))
            return Period(start_ms, start_ms + DAY_MS)
        if _DATE.match(text):
            instant = datetime.fromisoformat(_LOST_PLUS.sub(r"\1+\2", text))
            at_ms = to_ms(instant.replace(tzinfo=instant.tzinfo or UTC))
            return Period(at_ms + bool(instant.microsecond % 1000), at_ms + 1)
    except ValueError:
        pass
    advice = "Give a date such as 2027-01-31, or an instant such as 2027-01-31T09:30:00Z."
    raise Invalid(f"{text[:64]!r} is not a time. {advice}", *loc)


def _ends(first: str | None, last: str | None, place: str, *names: str) -> tuple[Period, Period]:
    lower = _covered(first, place, names[0]) if first else Period(0, 0)
    upper = _covered(last, place, names[1]) if last else Period(END_OF_TIME, END_OF_TIME)
    if first and last and min(lower.start_ms, lower.end_ms - 1) >= upper.end_ms:
        raise Invalid(f"{names[0]} is later than {names[1]}. Swap them.", place, names[0])
    return lower, upper


def since_until(since: str | None, until: str | None, *, place: str) -> Period:
    lower, upper = _ends(since, until, place, "since", "until")
    return Period(lower.start_ms, upper.end_ms) & Period()


async def _since_until(since: _Moment = None, until: _Moment = None) -> Period:
    return since_until(since, until, place="query")


async def _after_before(after: _Moment = None, before: _Moment = None) -> Period:
    lower, upper = _ends(after, before, "query", "after", "before")
    return Period(lower.end_ms, upper.start_ms) & Period()


SinceUntil = Annotated[Period, Depends(_since_until)]
"""Includes both ends."""
AfterBefore = Annotated[Period, Depends(_after_before)]
"""Svix's pair, which leaves both out."""
