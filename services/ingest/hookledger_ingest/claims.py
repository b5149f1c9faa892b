"""Claims on idempotency keys and event ids: one unique row in MongoDB for each.

A claim is made before its message is appended, so it proves nothing by itself. Whoever meets one
looks for its message, and takes the claim over once that can no longer arrive.
"""

import asyncio
from dataclasses import dataclass

from pymongo import ReplaceOne
from pymongo.errors import PyMongoError

from hookledger_common.batching import PATIENCE_S, Batcher, away, promptly
from hookledger_common.clock import DAY_MS, now_ms, to_datetime
from hookledger_common.errors import Unavailable
from hookledger_common.events import MessageAccepted
from hookledger_common.ids import time_of
from hookledger_common.kafka.group import OUTAGES
from hookledger_common.kafka.records import DELIVERIES
from hookledger_common.mongo import Document, insert_new
from hookledger_common.runtime import Runtime
from hookledger_ingest.drafts import digest

# Making the claim and appending each take at most PATIENCE_S. The rest allows for clocks.
WAIT_OUT_MS = int(2 * PATIENCE_S * 1000) + 1000
_FILLED = {"_id": "filled"}


@dataclass(slots=True, eq=False)
class Claim:
    key: bytes
    body: bytes | None
    """None for an event id, which may not come again whatever the body."""
    message: str
    kept_ms: int

    def row(self, at_ms: int) -> Document:
        return {
            "_id": self.key,
            "msg": self.message,
            "body": self.body,
            "at": at_ms,
            "expires": to_datetime(at_ms + self.kept_ms),
        }


class Claims:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._rows = runtime.mongo.collections["claims"]
        self._read_model = runtime.read_model
        self._event_id_ms = round(runtime.settings.retention_days * DAY_MS)
        self._inserts: Batcher[list[Claim], set[Claim]] = Batcher(self._insert, needs="MongoDB")
        self._filled = False

    def serve(self) -> None:
        self._runtime.health.expect("idempotency")
        self._runtime.keep_running(self._inserts.run)
        self._runtime.keep_running(self._keep_filled)

    def of(self, message: MessageAccepted) -> list[Claim]:
        claims = []
        if both := message.idempotency:
            claims.append(Claim(both[:16], both[16:], message.id, DAY_MS))
        if message.event_id:
            key = digest(b"event", message.app.encode(), message.event_id.encode())
            claims.append(Claim(key, None, message.id, self._event_id_ms))
        return claims

    def make(self, claims: list[Claim]) -> asyncio.Future[set[Claim]]:
        """The result holds those that met an earlier claim. Raises `Unavailable`."""
        if self._filled:
            return self._inserts.submit(claims)
        refused: asyncio.Future[set[Claim]] = asyncio.get_running_loop().create_future()
        refused.set_exception(Unavailable("Idempotency keys cannot be checked just now."))
        return refused

    async def contest(self, claim: Claim, app_id: str) -> Document | None:
        """The earlier claim, if its message was published. Otherwise `claim` takes its place.

        A repeat of the same request takes the earlier message id too, so that should both appends
        land after all, they are one message.
        """
        while True:
            async with promptly("MongoDB"):
                earlier = await self._rows.find_one({"_id": claim.key})
            if earlier is None:
                if claim not in await self.make([claim]):
                    return None
            elif await self._published(earlier):
                return earlier
            elif now_ms() < earlier["at"] + WAIT_OUT_MS:
                await asyncio.sleep(0.05)
            else:
                (await self._read_model.settle_messages(app_id)).require()
                if not await self._published(earlier) and await self._take_over(claim, earlier):
                    return None

    async def release(self, claims: list[Claim]) -> None:
        """For a message that will not be appended, so that nobody need wait for it."""
        for claim in claims:
            async with promptly("MongoDB"):
                await self._rows.delete_one({"_id": claim.key, "msg": claim.message})

    async def fill(self) -> None:
        """Makes the claims again from the log, unless MongoDB still has them."""
        if await self._rows.find_one(_FILLED):
            return
        self._report("reading them again from the log")
        await self._rows.create_index("expires", expireAfterSeconds=0)
        log = self._runtime.log
        for partition in map(log.topics.deliveries_at, range(log.topics.partitions)):
            end = await log.end(partition)
            rows: dict[bytes, Document] = {}
            async with log.cursor(partition, None, watch="idempotency") as cursor:
                async for record in cursor.read(end):
                    for event in DELIVERIES.events(record):
                        if isinstance(event, MessageAccepted):
                            rows |= self._live_rows(event)
                    if rows and (len(rows) >= 5000 or cursor.offset == end):
                        writes = [ReplaceOne({"_id": k}, row, True) for k, row in rows.items()]
                        await self._rows.bulk_write(writes, ordered=False)
                        rows = {}
        await insert_new(self._rows, [_FILLED])

    def _live_rows(self, message: MessageAccepted) -> dict[bytes, Document]:
        at_ms = time_of(message.id)
        return {c.key: c.row(at_ms) for c in self.of(message) if at_ms + c.kept_ms > now_ms()}

    async def _published(self, row: Document) -> bool:
        async with promptly("MongoDB"):
            return bool(await self._read_model.messages.find_one({"_id": row["msg"]}, {"_id": 1}))

    async def _take_over(self, claim: Claim, earlier: Document) -> bool:
        same_request = claim.body is not None and claim.body == earlier["body"]
        row = claim.row(now_ms()) | ({"msg": earlier["msg"]} if same_request else {})
        unchanged = {"_id": claim.key, "at": earlier["at"]}
        async with promptly("MongoDB"):
            taken = (await self._rows.replace_one(unchanged, row)).matched_count
        if taken:
            claim.message = row["msg"]
        return bool(taken)

    async def _insert(self, groups: list[list[Claim]]) -> set[Claim]:
        claims = [claim for group in groups for claim in group]
        at_ms = now_ms()
        try:
            taken = await insert_new(self._rows, [claim.row(at_ms) for claim in claims])
        except PyMongoError as error:
            self._report("MongoDB is not answering")
            raise away("MongoDB") from error
        except asyncio.CancelledError:
            self._report("MongoDB is not answering")
            raise
        return {claims[index] for index in taken}

    async def _keep_filled(self) -> None:
        while True:
            try:
                await self.fill()
            except OUTAGES:
                self._report("MongoDB or Kafka is not answering")
            else:
                self._report(None)
            await asyncio.sleep(1 if self._filled else 0.1)

    def _report(self, fault: str | None) -> None:
        self._filled = fault is None
        self._runtime.health.report("idempotency", fault)
