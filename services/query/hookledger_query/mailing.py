"""Sends each app its daily email, once.

The replicas form a group on a topic that has one partition, so one of them sends. How far it has
got is the note of that group's commit, which outlives both the process and MongoDB.
"""

import asyncio

import msgspec

from hookledger_common.clock import now_ms
from hookledger_common.entities import App
from hookledger_common.history.history import History
from hookledger_common.history.paging import Paging
from hookledger_common.history.rows import FAILED
from hookledger_common.history.search import Period, Search
from hookledger_common.history.tables import DELIVERIES
from hookledger_common.kafka.group import Lease
from hookledger_common.runtime import Runtime
from hookledger_common.tasks import finishing
from hookledger_query.digest import Digest, compose
from hookledger_query.mailer import Fate, Mailer

_GROUP = "digest"
_LOOK_EVERY_S = 60
_GRACE_MS = 300_000
"""Lets the attempts that began within a period end."""
_MOST_OWED = 50
"""Kafka takes a note of up to 4 KiB."""
_OLDEST_FIRST = Paging(250, None, descending=False, backwards=False)


class Round(msgspec.Struct):
    """One pass over the apps, in the order of their ids."""

    since_ms: int
    until_ms: int
    after: str | None
    """The last app that has had its turn. None once all have."""
    owed: dict[str, int] = {}
    """The apps whose email was put off, and from when their next one must count."""

    def includes(self, app_id: str) -> bool:
        return app_id in self.owed or (self.after is not None and app_id > self.after)

    def period_of(self, app_id: str) -> Period:
        return Period(self.owed.get(app_id, self.since_ms), self.until_ms)

    def record(self, app_id: str, fate: Fate) -> bool:
        """False if the pass must stop here, and be taken up later."""
        if fate is Fate.SETTLED:
            self.owed.pop(app_id, None)
        elif fate is Fate.PUT_OFF and (app_id in self.owed or len(self.owed) < _MOST_OWED):
            self.owed.setdefault(app_id, self.since_ms)
        else:
            return False
        if self.after is not None:
            self.after = max(self.after, app_id)
        return True


class Mailing:
    def __init__(self, runtime: Runtime, smtp_url: str) -> None:
        self._runtime = runtime
        self._config = runtime.config
        self._history = History(runtime)
        self._mailer = Mailer(smtp_url, runtime.settings)
        self._period_ms = runtime.settings.digest_period_seconds * 1000
        self.group = runtime.group(_GROUP, runtime.topics.config.topic, self._own)

    async def _own(self, lease: Lease) -> None:
        _, note = await self._runtime.log.committed(_GROUP, self._runtime.topics.config)
        due_ms = self._due_ms()
        round_ = msgspec.json.decode(note, type=Round) if note else Round(due_ms, due_ms, None)
        lease.ready()
        while True:
            if round_.after is None and (due_ms := self._due_ms()) > round_.until_ms:
                round_ = Round(round_.until_ms, due_ms, "", round_.owed)
            await self._pass(round_, lease)
            await self._save(round_, lease)
            await asyncio.sleep(min(_LOOK_EVERY_S, self._period_ms / 2000))

    def _due_ms(self) -> int:
        """The end of the last period that is ready to be told of."""
        grace_ms = min(_GRACE_MS, 2 * self._period_ms)
        return (now_ms() - grace_ms) // self._period_ms * self._period_ms

    async def _pass(self, round_: Round, lease: Lease) -> None:
        await self._runtime.feed.catch_up()
        apps = {id_: app for id_, app in self._config.apps.items() if app.digest_emails}
        round_.owed = {id_: since_ms for id_, since_ms in round_.owed.items() if id_ in apps}
        turns = sorted(filter(round_.includes, apps))
        if turns and not (await self._history.model.settle(None)).current:
            return
        for app_id in turns:
            digest = await self._gather(apps[app_id], round_.period_of(app_id))
            if not digest.reasons:
                round_.record(app_id, Fate.SETTLED)
                continue
            await lease.held()
            # A stop between sending and saving would have the next owner send it again.
            sending = asyncio.ensure_future(self._send(digest, round_, lease))
            await finishing(sending)
            if not sending.result():
                return
        round_.after = None

    async def _send(self, digest: Digest, round_: Round, lease: Lease) -> bool:
        email = compose(digest, self._config, self._runtime.settings)
        goes_on = round_.record(digest.app.id, await self._mailer.send(email, digest.app.id))
        await self._save(round_, lease)
        return goes_on

    async def _save(self, round_: Round, lease: Lease) -> None:
        await lease.commit(self._config.offset, msgspec.json.encode(round_).decode())

    async def _gather(self, app: App, period: Period) -> Digest:
        digest = Digest(app, period)
        search = Search(app.id, period=Period(0, period.end_ms), statuses=(FAILED,))
        async for rows in self._history.pages(DELIVERIES, search, _OLDEST_FIRST):
            for row in rows:
                digest.consider(row)
        return digest
