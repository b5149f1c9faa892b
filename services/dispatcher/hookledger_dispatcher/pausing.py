"""Pauses an endpoint that has said it is gone, or has done nothing but fail for five days.

No streak is counted here. A failure prompts a look at the recorded attempts, so a restart or a
rebalance forgets nothing. That happens beside sending, which never waits for MongoDB.
"""

import asyncio
import logging
from bisect import bisect_left
from contextlib import suppress
from functools import partial

from msgspec.structs import replace
from pymongo.errors import PyMongoError

from hookledger_common.batching import PATIENCE_S
from hookledger_common.clock import DAY_MS, now_ms
from hookledger_common.config import Config
from hookledger_common.config_writer import ConfigWriter, Edit
from hookledger_common.entities import Endpoint
from hookledger_common.errors import Conflict, Unavailable
from hookledger_common.ids import first_id_at
from hookledger_common.reasons import Reason
from hookledger_common.runtime import Runtime

logger = logging.getLogger(__name__)

ACTOR = "hookledger"
GONE = "The receiver answered 410 Gone."
FAILING = "Every attempt has failed for five days."
STREAK_MS = 5 * DAY_MS
_LOOK_EVERY_S = 600
_LOOK_WITHIN_MS = 30_000
_NOT_THE_RECEIVERS = [Reason.SWITCHED_OFF.value, Reason.INTERRUPTED.value, Reason.EXPIRED.value]


class Pausing:
    def __init__(self, runtime: Runtime) -> None:
        self._config = runtime.config
        self._history = runtime.read_model
        self._writer = ConfigWriter(
            runtime.feed, runtime.writer(timeout_s=PATIENCE_S), runtime.seal
        )
        # Each holds an endpoint at most once. They are apart, so that a slow look delays no 410.
        self._gone: dict[str, Endpoint] = {}
        self._failing: dict[str, Endpoint] = {}

    def note_failure(self, endpoint: Endpoint, status_code: int) -> None:
        """Not for a test send, nor for an address that the endpoint has left."""
        (self._gone if status_code == 410 else self._failing)[endpoint.id] = endpoint

    async def pause_the_gone(self) -> None:
        while True:
            await asyncio.sleep(0.1)
            for endpoint in list(self._gone.values()):
                # While Kafka is away the endpoint stays noted, and is tried again.
                with suppress(Unavailable):
                    await self._pause(endpoint, GONE)
                    del self._gone[endpoint.id]

    async def pause_the_failing(self) -> None:
        while True:
            # The first look is soon, or a process that restarts often would never take one.
            await asyncio.sleep(_LOOK_EVERY_S / 10)
            failing, self._failing = self._failing, {}
            for endpoint in failing.values():
                try:
                    await self.review(endpoint, now_ms())
                except (PyMongoError, Unavailable) as error:
                    logger.warning("The failures of %s went unreviewed: %r", endpoint.id, error)
            await asyncio.sleep(_LOOK_EVERY_S * 9 / 10)

    async def review(self, endpoint: Endpoint, at_ms: int) -> None:
        """Any edit starts the five days afresh, so an endpoint that is resumed gets them whole."""
        since_ms = at_ms - STREAK_MS
        if endpoint.updated_ms < since_ms and await self._only_failed(endpoint, since_ms):
            await self._pause(endpoint, FAILING)

    async def _only_failed(self, endpoint: Endpoint, since_ms: int) -> bool:
        """Whether its address was failing by then, and has taken nothing since."""
        moved_at = bisect_left(
            range(self._config.offset),
            True,
            key=lambda offset: self._config.destination(endpoint, offset) is endpoint,
        )
        here = {"app": endpoint.app, "endpoint": endpoint.id, "routed": {"$gte": moved_at}}
        since = first_id_at("atmpt", since_ms)
        newest = partial(
            self._history.attempts.find_one, sort=[("_id", -1)], max_time_ms=_LOOK_WITHIN_MS
        )
        last = await newest(here | {"_id": {"$lt": since}, "reason": {"$nin": _NOT_THE_RECEIVERS}})
        if not last or "reason" not in last:
            return False
        if await self._history.deliveries.find_one({"_id": last["delivery"], "test": True}):
            return False
        # A history that lags could be missing the success.
        (await self._history.settle(endpoint.app)).require()
        return not await newest(here | {"_id": {"$gte": since}, "reason": {"$exists": False}})

    async def _pause(self, endpoint: Endpoint, because: str) -> None:
        with suppress(Conflict):
            await self._writer.write(partial(_paused, endpoint, because), actor=ACTOR)
            logger.warning("Paused %s of %s. %s", endpoint.id, endpoint.app, because)


def _paused(endpoint: Endpoint, because: str, config: Config) -> Edit:
    if endpoint.paused or config.endpoints.get(endpoint.id) is not endpoint:
        raise Conflict("The endpoint has changed since it failed.")
    paused = replace(endpoint, paused=True, paused_because=because, updated_ms=now_ms())
    return Edit((endpoint.app,), saved=(paused,))
