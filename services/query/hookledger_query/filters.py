"""Turns a request's filters into a `Search`."""

import re
from collections.abc import Iterable
from dataclasses import replace
from typing import Annotated, Any

from fastapi import Depends, Query, Request
from pydantic import BeforeValidator, WithJsonSchema

from hookledger_common.config import Config
from hookledger_common.errors import Invalid
from hookledger_common.events import Trigger
from hookledger_common.history.history import History
from hookledger_common.history.periods import AfterBefore, SinceUntil
from hookledger_common.history.rows import DELIVERED, FAILED, RETRYING, STATUSES
from hookledger_common.history.search import Search
from hookledger_common.read_model import Freshness
from hookledger_common.reasons import Reason
from hookledger_query.views import Views

KINDS = ("webhook", "slack", "discord", "fetch", "extraction", "upload")
_MESSAGE_ID = re.compile(r"msg_[0-9a-f]{27}")


def one_of(values: Iterable[object]) -> BeforeValidator:
    """Refuses any other value, by name. An empty one is no filter, as a form sends it."""
    known = {str(value): value for value in values}

    def check(text: object) -> object:
        if text != "" and str(text) not in known:
            raise ValueError(f"{str(text)[:64]!r} is not one of: {', '.join(known)}.")
        return known.get(str(text))

    return BeforeValidator(check)


def listed(values: Iterable[Any]) -> WithJsonSchema:
    return WithJsonSchema({"enum": list(values)})


_OUTCOMES = (DELIVERED, RETRYING, FAILED)
_CODE_CLASSES = range(0, 600, 100)
StatusFilter = Annotated[str | None, one_of(STATUSES), listed(STATUSES)]
OutcomeFilter = Annotated[str | None, one_of(_OUTCOMES), listed(_OUTCOMES)]
KindFilter = Annotated[str | None, one_of(KINDS), listed(KINDS)]
ReasonFilter = Annotated[Reason | None, one_of(Reason)]
TriggerFilter = Annotated[Trigger | None, one_of(Trigger)]
SvixStatusFilter = Annotated[int | None, one_of(range(5)), listed(range(5))]
CodeClassFilter = Annotated[int | None, one_of(_CODE_CLASSES), listed(_CODE_CLASSES)]


def only_app(request: Request) -> str | None:
    """The one app that the caller may see, if there is such a limit."""
    app_id: str | None = getattr(request.state, "only_app", None)
    return app_id


def views_for(request: Request, config: Config) -> Views:
    key = request.state.caller.key
    return Views(config, for_portal=key is not None and key.role == "portal")


async def _timeline(
    period: SinceUntil,
    app: str | None = None,
    endpoint: Annotated[str | None, Query(description="An id, or with `app` a uid.")] = None,
    msg: Annotated[str | None, Query(description="An id, or with `app` an eventId.")] = None,
    kind: KindFilter = None,
    reason: ReasonFilter = None,
    channel: str | None = None,
    context: str | None = None,
    event_type: Annotated[str | None, Query(description="Any part of it, in any case.")] = None,
) -> Search:
    return Search(
        app=app or None,
        endpoint=endpoint or None,
        message=msg or None,
        period=period,
        kind=kind,
        reason=reason,
        channel=channel or None,
        context=context or None,
        event_type_part=(event_type or "").strip() or None,
    )


async def _svix(
    period: AfterBefore,
    channel: str | None = None,
    tag: str | None = None,
    event_types: Annotated[list[str] | None, Query(description="Repeated, or with commas.")] = None,
) -> Search:
    names = {name.strip() for each in event_types or () for name in each.split(",")} - {""}
    return Search(
        period=period, channel=channel or None, tag=tag or None, event_types=names or None
    )


TimelineFilters = Annotated[Search, Depends(_timeline)]
"""Its app, endpoint and message are as the caller typed them, until `resolve` has had it."""
SvixFilters = Annotated[Search, Depends(_svix)]


async def resolve(
    search: Search, config: Config, history: History, only: str | None = None
) -> tuple[Search, Freshness]:
    """Puts ids in place of uids and event ids, and waits for the history that it concerns."""
    app_id, endpoint_id = config.locate(search.app, search.endpoint, only)
    freshness = await history.model.settle(app_id)
    if search.message and app_id:
        search = replace(search, message=(await history.message(app_id, search.message))["_id"])
    elif search.message and not _MESSAGE_ID.fullmatch(search.message):
        advice = "is not a message's id. For an eventId, give the app too."
        raise Invalid(f"{search.message[:64]!r} {advice}", "query", "msg")
    return replace(search, app=app_id, endpoint=endpoint_id), freshness
