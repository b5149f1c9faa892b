"""The routes that start and cancel range replays. The scheduler carries them out."""

from typing import Any, Literal

from fastapi import APIRouter, Request, Response
from msgspec.structs import replace
from pydantic import Field

from hookledger_common.api.models import Out
from hookledger_common.api.replays import ReplayOut, TaskOut, replay_by_id
from hookledger_common.clock import now_ms
from hookledger_common.config import Config
from hookledger_common.config_writer import ConfigWriter, Edit
from hookledger_common.entities import Replay
from hookledger_common.errors import Conflict, Invalid
from hookledger_common.history.history import History
from hookledger_common.history.periods import since_until
from hookledger_common.history.replays import Selection
from hookledger_common.ids import new_id
from hookledger_common.runtime import Runtime
from hookledger_ingest.inputs import In, Label, Name
from hookledger_ingest.writing import Post, Write

MAX_RUNNING = 10
"""For each app."""
_BY_SVIX_STATUS = {None: "all", 0: "success", 1: "pending", 2: "failed", 3: "pending"}


class RangeIn(In):
    since: str = Field(
        min_length=1, description="An RFC 3339 instant, or a date for that whole UTC day."
    )
    until: str | None = Field(None, description="Included. By default, now.")


class FilteredIn(RangeIn):
    event_types: list[Name] | None = Field(None, min_length=1, max_length=1000)
    channel: Label | None = None
    tag: Label | None = None


class BulkReplayIn(FilteredIn):
    status: Literal[0, 1, 2, 3] | None = None
    status_code_class: None = Field(None, description="Not supported.")


class ReplayIn(FilteredIn):
    app: str | None = Field(None, description="Can be left out if `endpoint` is an id.")
    endpoint: str | None = Field(None, description="By default, all of the app's.")
    select: Literal["failed", "undelivered", "all", "missing"] = "failed"
    dry_run: bool = False
    use_current_url: bool = False
    rate: float | None = Field(None, ge=0.01, le=1e6, description="The most deliveries a second.")


class DryRunOut(Out):
    matched: int


class _Replays:
    def __init__(self, runtime: Runtime, writer: ConfigWriter) -> None:
        self._config = runtime.config
        self._history = History(runtime)
        self._writer = writer

    async def plan(self, app_id: str, body: RangeIn, **fields: Any) -> Replay:
        """Its range ends now at the latest, so that it never covers what is published later."""
        at_ms = now_ms()
        period = since_until(body.since, body.until, place="body")
        if isinstance(body, FilteredIn):
            event_types = tuple(body.event_types) if body.event_types else None
            fields |= {"event_types": event_types, "channel": body.channel, "tag": body.tag}
        replay = Replay(
            id=new_id("rpl", at_ms),
            app=app_id,
            since_ms=period.start_ms,
            until_ms=min(period.end_ms, at_ms + 1),
            updated_ms=at_ms,
            **fields,
        )
        (await self._history.model.settle(app_id)).require()
        matched = await Selection(self._history, self._config, replay, None).count()
        return replace(replay, matched=matched)

    async def start(self, replay: Replay, write: Post) -> Replay:
        def decide(config: Config) -> Edit:
            config.app(replay.app)
            if sum(r.app == replay.app for r in config.running_replays.values()) >= MAX_RUNNING:
                raise Conflict(f"This app has {MAX_RUNNING} replays running. Wait, or cancel one.")
            return Edit((replay.app,), saved=(replay,))

        started: Replay = await write.save(self._writer, decide)
        return started


def router(runtime: Runtime, writer: ConfigWriter) -> APIRouter:
    routes = APIRouter(tags=["Replays"])
    config, replays = runtime.config, _Replays(runtime, writer)

    @routes.post("/replay", status_code=202, responses={200: {"model": DryRunOut}})
    async def create_replay(
        body: ReplayIn, request: Request, response: Response, write: Post
    ) -> ReplayOut | DryRunOut:
        await runtime.feed.catch_up()
        app_id, endpoint_id = config.locate(body.app, body.endpoint, request.state.only_app)
        if app_id is None:
            raise Invalid("Name the app or the endpoint to replay.", "body", "app")
        if body.select == "missing" and endpoint_id is None:
            raise Invalid("Name the endpoint whose missing messages to send.", "body", "endpoint")
        options = body.model_dump(include={"select", "use_current_url", "rate"})
        replay = await replays.plan(app_id, body, endpoint=endpoint_id, **options)
        if body.dry_run:
            response.status_code = 200
            return DryRunOut(matched=replay.matched)
        return ReplayOut.of(await replays.start(replay, write))

    @routes.delete("/replay/{replay}", status_code=204)
    async def cancel_replay(replay: str, request: Request, write: Write) -> None:
        """About a second's worth of deliveries is queued already, and is still sent."""

        def decide(config: Config) -> Edit:
            running = replay_by_id(config, replay, request.state.only_app)
            if running.status == "finished":
                raise Conflict("This replay has already finished.")
            return Edit(
                (replay,), saved=(replace(running, status="cancelled", updated_ms=now_ms()),)
            )

        await write.save(writer, decide)

    async def task(app: str, endpoint: str, body: RangeIn, write: Post, **fields: str) -> TaskOut:
        await runtime.feed.catch_up()
        target = config.endpoint_in(app, endpoint)
        replay = await replays.plan(
            target.app, body, endpoint=target.id, use_current_url=True, **fields
        )
        return TaskOut.of(await replays.start(replay, write))

    @routes.post("/app/{app}/endpoint/{endpoint}/recover", status_code=202)
    async def recover(app: str, endpoint: str, body: RangeIn, write: Post) -> TaskOut:
        return await task(app, endpoint, body, write, select="failed", task="endpoint.recover")

    @routes.post("/app/{app}/endpoint/{endpoint}/replay-missing", status_code=202)
    async def replay_missing(app: str, endpoint: str, body: RangeIn, write: Post) -> TaskOut:
        return await task(app, endpoint, body, write, select="missing", task="endpoint.replay")

    @routes.post("/app/{app}/endpoint/{endpoint}/bulk-replay", status_code=202)
    async def bulk_replay(app: str, endpoint: str, body: BulkReplayIn, write: Post) -> TaskOut:
        select = _BY_SVIX_STATUS[body.status]
        return await task(app, endpoint, body, write, select=select)

    return routes
