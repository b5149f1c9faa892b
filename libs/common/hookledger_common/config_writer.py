"""Changes the config, safely beside other replicas that do the same."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass
from weakref import WeakValueDictionary

from msgspec.structs import replace

from hookledger_common.batching import promptly
from hookledger_common.changes import Change, Receipt, Seal
from hookledger_common.clock import DAY_MS, now_ms
from hookledger_common.config import Config
from hookledger_common.config_feed import ConfigFeed
from hookledger_common.endpoint_alerts import alerts_of
from hookledger_common.entities import AnyEntity
from hookledger_common.errors import Conflict, Unavailable
from hookledger_common.ids import new_id, time_of
from hookledger_common.kafka.writer import Writer

MAX_TRIES = 50


@dataclass(frozen=True)
class Edit:
    """`scopes` names everything that was read to decide it and must not have changed meanwhile."""

    scopes: tuple[str, ...]
    saved: tuple[AnyEntity, ...] = ()
    deleted: tuple[AnyEntity, ...] = ()


class ConfigWriter:
    def __init__(self, feed: ConfigFeed, writer: Writer, seal: Seal) -> None:
        self._feed = feed
        self._writer = writer
        self._seal = seal
        self._unconfirmed: set[str] = set()
        self._turns: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        feed.listeners.append(lambda change: self._unconfirmed.discard(change.id))

    async def write(
        self, decide: Callable[[Config], Edit], *, actor: str, receipt: Receipt | None = None
    ) -> Change:
        """Returns once the change is durable and folded.

        `decide` is run again whenever another change got in first, and may raise a `Refusal`.
        A request that was already carried out under this receipt gets that earlier change.
        """
        config = self._feed.config
        for _ in range(MAX_TRIES):
            await self._feed.catch_up()
            if earlier := _earlier(config, receipt):
                return earlier
            # Writers in one process take turns at a scope, so that only replicas ever race.
            async with self._turns.setdefault(decide(config).scopes[0], asyncio.Lock()):
                if earlier := _earlier(config, receipt):
                    return earlier
                if await self._append(change := _change(decide, config, actor, receipt)):
                    return change
        raise Unavailable("Too many changes to this are being made at once. Try again shortly.")

    async def _append(self, change: Change) -> bool:
        self._unconfirmed.add(change.id)
        try:
            offset = await self._writer.append_config(self._seal.close(change))
            async with promptly("Kafka"):
                await self._feed.reach(offset + 1)
            return change.id not in self._unconfirmed
        finally:
            self._unconfirmed.discard(change.id)


def _earlier(config: Config, receipt: Receipt | None) -> Change | None:
    change = config.receipts.get(receipt.key) if receipt else None
    if change is None or time_of(change.id) < now_ms() - DAY_MS:
        return None
    if change.receipt != receipt:
        raise Conflict("This idempotency key was already used with another body.")
    return change


def _change(
    decide: Callable[[Config], Edit], config: Config, actor: str, receipt: Receipt | None
) -> Change:
    edit = decide(config)
    # One of 65,536 shared scopes, so that readers need not remember every key for ever.
    scopes = (*edit.scopes, f"receipt:{receipt.key[:2].hex()}") if receipt else edit.scopes
    change_id = new_id("chg", now_ms())
    change = Change(change_id, actor, config.offset, scopes, edit.saved, edit.deleted, receipt)
    return replace(change, alerts=alerts_of(change, config))
