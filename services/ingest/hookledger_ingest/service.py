"""Wires ingest together."""

import asyncio

from hookledger_common.batching import PATIENCE_S
from hookledger_common.config_writer import ConfigWriter, Edit
from hookledger_common.entities import Topology
from hookledger_common.errors import Unavailable
from hookledger_common.runtime import Runtime
from hookledger_ingest import (
    asyncapi,
    config_routes,
    connection_routes,
    endpoint_routes,
    event_types,
    history_routes,
    job_routes,
    key_routes,
    publish_routes,
    replay_routes,
    retry_routes,
)
from hookledger_ingest.claims import Claims
from hookledger_ingest.publisher import Publisher
from hookledger_ingest.refusal_log import RefusalLog
from hookledger_ingest.reporting import Reporting
from hookledger_ingest.requests import Requests
from hookledger_ingest.retrying import Retrying


class Ingest:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        writer = runtime.writer(timeout_s=PATIENCE_S)
        self._config_writer = ConfigWriter(runtime.feed, writer, runtime.seal)
        claims = Claims(runtime)
        claims.serve()
        publisher = Publisher(runtime, writer, claims, self._config_writer)
        self._refusals = RefusalLog(runtime)
        self._requests = Requests(runtime, publisher, self._refusals)
        self.fast = publish_routes.PublishRoutes(runtime, publisher, self._refusals).fast
        self.routers = [
            config_routes.app_routes(self._config_writer),
            endpoint_routes.endpoint_routes(self._config_writer, runtime.settings),
            history_routes.example_routes(runtime, publisher),
            connection_routes.connection_routes(self._config_writer),
            connection_routes.source_routes(self._config_writer),
            event_types.event_type_routes(self._config_writer),
            config_routes.policy_routes(self._config_writer, runtime.settings),
            key_routes.router(self._config_writer, runtime.settings),
            retry_routes.router(runtime, Retrying(runtime, writer, self._config_writer)),
            replay_routes.router(runtime, self._config_writer),
            job_routes.router(Reporting(runtime, writer)),
            publish_routes.documentation(),
            history_routes.expunge_routes(runtime, writer),
            asyncapi.router(runtime.topics),
        ]

    async def run(self) -> None:
        await self._record_topology()
        await self._requests.group.run(self._runtime.stopping)
        await self._refusals.drain()

    async def _record_topology(self) -> None:
        runtime = self._runtime
        edit = Edit(("topology",), saved=(Topology(partitions=runtime.topics.partitions),))
        while runtime.config.topology is None and not runtime.stopping.is_set():
            try:
                await self._config_writer.write(lambda _: edit, actor="hookledger")
            except Unavailable:
                await asyncio.sleep(0.5)
