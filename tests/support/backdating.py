"""Writes history of any age straight to the log, for a cluster that has no dispatcher."""

from contextlib import asynccontextmanager

from hookledger_common.events import AttemptFinished, Handover, MessageAccepted, Trigger, Work
from hookledger_common.ids import delivery_id, new_id, time_of
from hookledger_common.runtime import Runtime
from hookledger_common.settings import Settings
from hookledger_query.recount import count_all


def settings_of(cluster):
    ours = {k: v for k, v in cluster.env.items() if k.startswith("HOOKLEDGER_")}
    return Settings(**{k.removeprefix("HOOKLEDGER_").lower(): v for k, v in ours.items()})


@asynccontextmanager
async def ledger_of(cluster):
    runtime = Runtime("test", settings_of(cluster))
    ledger = Ledger(runtime)
    async with runtime.running():
        yield ledger


class Ledger:
    def __init__(self, runtime):
        self.runtime = runtime
        self.model = runtime.read_model
        self._writer = runtime.writer(timeout_s=30)
        self._outcomes = []

    def accept(self, app, endpoints, at_ms, event_type="ping", **fields):
        id_ = new_id("msg", at_ms)
        message = MessageAccepted(id_, app, event_type, b"{}", tuple(endpoints), 0, **fields)
        topics = self.runtime.topics
        self._writer.post(topics.deliveries_at(topics.partition_of(app)), message)
        return message

    def attempt(self, message, endpoint, reason=None, *, retry=False, ms=5, after_ms=1):
        """Returns its id."""
        id_ = new_id("atmpt", time_of(message.id) + after_ms)
        self._outcomes.append((id_, message, endpoint, reason, retry, ms))
        return id_

    async def write(self):
        """Returns once all of it can be read."""
        await self._writer.flush()
        topics = self.runtime.topics
        for id_, message, endpoint, reason, retry, ms in self._outcomes:
            partition = topics.partition_of(message.app)
            source = self._writer.ends[topics.deliveries_at(partition)] - 1
            work = Work(message.app, endpoint, message.id, message.event_type, b"{}", 0)
            outcome = AttemptFinished(
                *(delivery_id(message.id, endpoint), source, 0, id_, message.app, endpoint),
                *(
                    message.event_type,
                    0,
                    1,
                    2,
                    Trigger.INITIAL,
                    ms,
                    b"hash",
                    500 if reason else 200,
                ),
                reason=reason,
                handover=Handover(2**42, work) if retry else None,
            )
            self._writer.post(topics.attempts_at(partition), outcome)
        self._outcomes = []
        await self._writer.flush()
        for _ in range(20):
            if (await self.model.settle(None)).current:
                return
        raise AssertionError("The history did not catch up.")

    async def count(self):
        """Brings the rollups up to date now, as the service does every few seconds."""
        await count_all(self.model)
