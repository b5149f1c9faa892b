"""Manual retries of deliveries that the caller names."""

from collections.abc import Callable

from hookledger_common.clock import DAY_MS, now_ms
from hookledger_common.config import Config
from hookledger_common.config_writer import ConfigWriter, Edit
from hookledger_common.entities import ManualRetry
from hookledger_common.errors import Conflict, NotFound, Refusal
from hookledger_common.history.history import History
from hookledger_common.history.retries import Source, request_again, request_job, sources_of
from hookledger_common.history.rows import PENDING, SUCCESS
from hookledger_common.history.tables import DELIVERIES
from hookledger_common.ids import message_of, new_id, time_of
from hookledger_common.kafka.writer import Writer
from hookledger_common.mongo import Document
from hookledger_common.runtime import Runtime
from hookledger_ingest.writing import Writing

REPLAY_WINDOW_DAYS = 7
Rule = Callable[[Document], Refusal | None]


def retry_rule(*, now: bool) -> Rule:
    def objection(delivery: Document) -> Refusal | None:
        if delivery["status"] == SUCCESS:
            return Conflict("This delivery succeeded. To send it again, use POST /replay.")
        if delivery["status"] == PENDING and not now:
            return Conflict("This delivery is still pending. Set `now` to try it at once.")
        if time_of(delivery["_id"]) < now_ms() - REPLAY_WINDOW_DAYS * DAY_MS:
            return Conflict(f"This is over {REPLAY_WINDOW_DAYS} days old. Use POST /replay.")
        return None

    return objection


class Retrying:
    """Writes its decision to the config first, and carries it out afterwards.

    So the audit trail has it, and a request that is repeated under its idempotency key asks for
    the same attempt numbers again, which every reader ignores.
    """

    def __init__(self, runtime: Runtime, writer: Writer, config_writer: ConfigWriter) -> None:
        self.history = History(runtime)
        self._runtime = runtime
        self._writer = writer
        self._config_writer = config_writer

    async def retry(
        self,
        ids: list[str],
        rule: Rule,
        write: Writing,
        *,
        app_id: str | None,
        use_current_url: bool,
        strict: bool,
    ) -> ManualRetry:
        """With `strict`, a delivery that cannot be retried is refused instead of skipped."""
        await self._runtime.feed.catch_up()
        (await self.history.model.settle(app_id)).require()
        found = await self.history.by_id(DELIVERIES, ids)
        rows = {id_: row for id_, row in found.items() if app_id in (None, row["app"])}
        sources = await sources_of(self.history.model, rows)
        objections = {id_: _objection(id_, rows.get(id_), sources, rule) for id_ in ids}

        def decide(_: Config) -> Edit:
            if strict and (refusal := next(filter(None, objections.values()), None)):
                raise refusal
            chosen = [rows[id_] for id_, objection in objections.items() if not objection]
            apps = {row["app"] for row in chosen}
            decision = ManualRetry(
                id=new_id("rty", now_ms()),
                app=apps.pop() if len(apps) == 1 else app_id,
                attempts={row["_id"]: len(row.get("attempts", ())) for row in chosen},
                skipped={id_: str(why) for id_, why in objections.items() if why},
            )
            return Edit(("retries",), saved=(decision,))

        decision: ManualRetry = await write.save(self._config_writer, decide)
        redirect_at = self._runtime.config.offset if use_current_url else None
        for id_, attempts in decision.attempts.items():
            row, source = rows.get(id_), sources.get(message_of(id_))
            # On a repeat, an attempt made since then shows that the first request was carried out.
            if row and (source or "job" in row) and len(row.get("attempts", ())) == attempts:
                partition = self._runtime.topics.partition_of(row["app"])
                request = request_again(row, source, redirect_at) if source else request_job(row)
                self._writer.post(self._runtime.topics.attempts_at(partition), request)
        await self._writer.flush()
        return decision


def _objection(
    id_: str, row: Document | None, sources: dict[str, Source], rule: Rule
) -> Refusal | None:
    if row is None:
        return NotFound(f"No delivery has the id {id_[:256]!r}.")
    if row.get("kind") == "fetch":
        return Conflict("A fetch is never retried. The next one is a new job.")
    if "job" in row:
        refusal = rule(row)
        if refusal and row["status"] != PENDING:
            return Conflict("This job succeeded, or is too old. Report new work under a new id.")
        return refusal
    if message_of(id_) not in sources:
        return rule(row) or Conflict("The payload was expunged or has expired.")
    return rule(row)
