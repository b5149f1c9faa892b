"""The routes that show how replays are getting on."""

from collections.abc import Callable
from typing import Any

from fastapi import APIRouter, Request

from hookledger_common.api.replays import ReplayOut, TaskOut, replay_by_id
from hookledger_common.entities import Replay
from hookledger_common.history.paging import Page, Paged
from hookledger_common.runtime import Runtime
from hookledger_query.config_routes import caught_up, page_of
from hookledger_query.filters import only_app


def router(runtime: Runtime) -> APIRouter:
    routes = APIRouter(tags=["Replays"], dependencies=[caught_up(runtime)])
    config = runtime.config

    async def with_progress(show: Callable[[Replay, int], Any]) -> Callable[[Replay], Any]:
        """The scheduler has the figure for a replay that runs. An ended one holds its own."""
        running = {"_id": {"$in": list(config.running_replays)}}
        queued = {
            r["_id"]: r["queued"] async for r in runtime.mongo.collections["replays"].find(running)
        }
        return lambda replay: show(replay, queued.get(replay.id, 0))

    @routes.get("/replay", response_model=Page[ReplayOut])
    async def list_replays(request: Request, paging: Paged, app: str | None = None) -> Any:
        show = await with_progress(ReplayOut.of)
        app_id, _ = config.locate(app, None, only_app(request))
        listed = (r for r in config.replays.values() if r.app in config.apps)
        return page_of(paging, "rpl", {r.id: r for r in listed if app_id in (None, r.app)}, show)

    @routes.get("/replay/{replay}", response_model=ReplayOut)
    async def get_replay(replay: str, request: Request) -> Any:
        return (await with_progress(ReplayOut.of))(replay_by_id(config, replay, only_app(request)))

    @routes.get("/background-task/{replay}", response_model=TaskOut)
    async def get_background_task(replay: str, request: Request) -> Any:
        return (await with_progress(TaskOut.of))(replay_by_id(config, replay, only_app(request)))

    return routes
