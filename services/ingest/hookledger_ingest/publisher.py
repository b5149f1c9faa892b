"""The one path from a checked message to the log: route, claim, append."""

import asyncio

from msgspec.structs import replace
from prometheus_client import Counter
from pymongo.errors import PyMongoError

from hookledger_common.batching import away
from hookledger_common.clock import now_ms, to_ms
from hookledger_common.errors import Conflict, NotFound, Refusal, Unavailable
from hookledger_common.events import MessageAccepted
from hookledger_common.ids import IdSource
from hookledger_common.kafka.writer import Writer
from hookledger_common.runtime import Runtime
from hookledger_ingest.claims import Claim, Claims
from hookledger_ingest.drafts import Draft, digest
from hookledger_ingest.routing import route

Outcome = MessageAccepted | Refusal


class KeyReused(Conflict):
    pass


class Publisher:
    def __init__(self, runtime: Runtime, writer: Writer, claims: Claims) -> None:
        self._feed = runtime.feed
        self._config = runtime.config
        self._topics = runtime.topics
        self._writer = writer
        self._claims = claims
        self._ids = IdSource("msg")
        self._accepted = Counter(
            "hookledger_messages", "Messages accepted.", registry=runtime.registry
        )
        self._refused = Counter(
            "hookledger_refusals", "Publishes refused.", ["code"], registry=runtime.registry
        )

    def count(self, refusal: Refusal) -> None:
        self._refused.labels(refusal.code).inc()

    async def publish(self, drafts: list[Draft]) -> list[Outcome]:
        """An outcome for each draft. Every message in the result is durable.

        `Unavailable`, whether raised or given as an outcome, leaves open whether it was appended.
        """
        await self._feed.catch_up()
        at_ms = now_ms()
        outcomes = [self._route(draft, at_ms) for draft in drafts]
        claims = {
            index: self._claims.of(outcome)
            for index, outcome in enumerate(outcomes)
            if isinstance(outcome, MessageAccepted) and (outcome.idempotency or outcome.event_id)
        }
        met = await self._claim(claims, drafts) if claims else ()
        contested = [i for i, made in claims.items() if any(c in met for c in made)] if met else []
        waiting = set(contested)
        await self._append([o for i, o in enumerate(outcomes) if i not in waiting])
        if contested:
            # Only now, since a message may repeat one that came earlier in the same call.
            contests = (self._contest(outcomes[i], claims[i], set(met)) for i in contested)
            for index, outcome in zip(contested, await asyncio.gather(*contests), strict=True):
                outcomes[index] = outcome
        return outcomes

    async def publish_valid(self, parsed: list[Draft | Refusal]) -> list[Outcome]:
        """As `publish`, where those already refused keep their places."""
        outcomes = iter(await self.publish([p for p in parsed if isinstance(p, Draft)]))
        return [next(outcomes) if isinstance(p, Draft) else p for p in parsed]

    def _route(self, draft: Draft, at_ms: int) -> Outcome:
        try:
            app = self._config.app(draft.app)
        except NotFound as refusal:
            return refusal
        fields = draft.fields
        context, channels = fields.context or "default", tuple(fields.channels or ())
        return MessageAccepted(
            draft.id or self._ids.next(at_ms),
            app.id,
            fields.event_type,
            draft.payload,
            route(self._config, app.id, fields.event_type, context, channels),
            self._config.offset,
            digest(b"key", app.id.encode(), draft.key) + draft.body if draft.key else None,
            fields.event_id,
            channels,
            tuple(fields.tags or ()),
            context,
            draft.content_type,
            to_ms(fields.deliver_at) if fields.deliver_at else None,
        )

    async def _claim(self, claims: dict[int, list[Claim]], drafts: list[Draft]) -> set[Claim]:
        try:
            return await self._claims.make([claim for made in claims.values() for claim in made])
        except Unavailable:
            if all(_key_is_made_up(drafts[index]) for index in claims):
                return set()
            raise

    async def _append(self, outcomes: list[Outcome]) -> None:
        topics = self._topics
        appends = [
            self._writer.append(topics.deliveries_at(topics.partition_of(o.app)), o)
            for o in outcomes
            if isinstance(o, MessageAccepted)
        ]
        if appends:
            # They are in one batch, so the last stands for all.
            for append in appends[:-1]:
                append.cancel()
            await appends[-1]
            self._accepted.inc(len(appends))

    async def _contest(self, message: Outcome, claims: list[Claim], met: set[Claim]) -> Outcome:
        assert isinstance(message, MessageAccepted)
        try:
            ours = [claim for claim in claims if claim not in met]
            for claim in claims:
                claim.message = message.id
                if claim not in met:
                    continue
                if earlier := await self._claims.contest(claim, message.app):
                    if earlier["msg"] != message.id:
                        await self._claims.release(ours)
                    return _judge_repeat(message, claim, earlier["msg"], earlier["body"])
                message = replace(message, id=claim.message)
                ours.append(claim)
            await self._append([message])
            return message
        except PyMongoError:
            return away("MongoDB")
        except Unavailable as outage:
            return outage


def _key_is_made_up(draft: Draft) -> bool:
    """An SDK adds such a key by itself. Its caller asked for no more than an unkeyed publish."""
    return not draft.fields.event_id and (draft.key or b"").startswith(b"auto_")


def _judge_repeat(message: MessageAccepted, claim: Claim, id_: str, body: bytes | None) -> Outcome:
    if claim.body is None and id_ != message.id:
        return Conflict(f"This app already has a message with the eventId {message.event_id!r}.")
    if claim.body != body:
        return KeyReused("This idempotency key was already used with another body.")
    return replace(message, id=id_)
