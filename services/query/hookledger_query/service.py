"""Wires query together."""

import asyncio

from fastapi import APIRouter

from hookledger_common.history.history import History
from hookledger_common.kafka.group import Lease
from hookledger_common.runtime import Runtime
from hookledger_query import (
    access_routes,
    attempt_routes,
    config_routes,
    delivery_routes,
    figure_routes,
    message_routes,
    publish_routes,
    replay_routes,
)
from hookledger_query.mailing import Mailing
from hookledger_query.projection import SERVICE, projecting
from hookledger_query.recount import keep_counting
from hookledger_query.sweeper import Sweeper
from hookledger_query.written import Written


def read_routers(runtime: Runtime) -> list[APIRouter]:
    """The read API. It needs no projection in its own process."""
    history = History(runtime)
    return [
        config_routes.router(runtime),
        access_routes.router(runtime),
        replay_routes.router(runtime),
        message_routes.router(runtime, history),
        delivery_routes.router(runtime, history),
        attempt_routes.router(runtime, history),
        figure_routes.router(runtime, history),
        publish_routes.router(runtime, history),
    ]


class Query:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._written: dict[int, Written] = {}
        self._groups = [runtime.group(SERVICE, runtime.topics.deliveries, self._own)]
        if smtp_url := runtime.settings.smtp_url:
            self._groups.append(Mailing(runtime, smtp_url.get_secret_value()).group)

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            for group in self._groups:
                tasks.create_task(group.run(self._runtime.stopping))

    async def _own(self, lease: Lease) -> None:
        async def written() -> list[Written]:
            await lease.held()
            return list(self._written.values())

        async with (
            projecting(self._runtime, lease.partition) as projection,
            asyncio.TaskGroup() as tasks,
        ):
            # One replica does these for all partitions. Two at once, in a hand-over, do no harm.
            if lease.partition == 0:
                tasks.create_task(keep_counting(self._runtime.read_model, written))
                tasks.create_task(Sweeper(self._runtime).run())
            lease.ready()
            self._written[lease.partition] = projection.written
            try:
                await projection.follow()
            finally:
                del self._written[lease.partition]
