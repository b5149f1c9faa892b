"""The one path from a checked message to the log: route, claim, append."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass, field

from msgspec.structs import replace
from prometheus_client import Counter
from pymongo.errors import PyMongoError

from hookledger_common.batching import Batcher, away
from hookledger_common.clock import now_ms, to_ms
from hookledger_common.config_writer import ConfigWriter
from hookledger_common.errors import Forbidden, Invalid, NotFound, Refusal, Unavailable
from hookledger_common.events import MessageAccepted
from hookledger_common.ids import IdSource
from hookledger_common.kafka.writer import Writer
from hookledger_common.routing import Router
from hookledger_common.runtime import Runtime
from hookledger_ingest import edits
from hookledger_ingest.claims import Claim, Claims
from hookledger_ingest.drafts import Draft, digest
from hookledger_ingest.refusals import Repeat

Outcome = MessageAccepted | Refusal
_CLAIM_WAIT_S = 0.05


class KeyReused(Repeat):
    pass


@dataclass(slots=True)
class _Call:
    """One caller's drafts, on their way through a group."""

    drafts: list[Draft]
    outcomes: list[Outcome] = field(default_factory=list)
    claims: dict[int, list[Claim]] = field(default_factory=dict)
    """By index, for the messages that are not yet appended because of them."""
    claiming: asyncio.Future[set[Claim]] | None = None


class Publisher:
    """Takes one group of calls at a time through all three steps, so that each is one round trip.

    A message whose claim is slow or contested leaves its group, and goes on by itself.
    """

    def __init__(
        self, runtime: Runtime, writer: Writer, claims: Claims, config_writer: ConfigWriter
    ) -> None:
        self._feed = runtime.feed
        self._config = runtime.config
        self._topics = runtime.topics
        self._writer = writer
        self._claims = claims
        self._config_writer = config_writer
        self._router = Router(runtime.config)
        self._ids = IdSource("msg")
        self._groups: Batcher[_Call, None] = Batcher(
            self._publish_group, needs="Kafka", regroups=True
        )
        runtime.keep_running(self._groups.run)
        self._accepted = Counter(
            "hookledger_messages", "Messages accepted.", registry=runtime.registry
        )

    async def create_app(self, draft: Draft) -> None:
        """Creates the app that came with the message, unless the message's app exists."""
        assert draft.new_app
        if self._config.find_app(draft.app):
            return
        await self._feed.catch_up()
        if self._config.find_app(draft.app):
            return
        caller, fields = draft.caller, draft.new_app.given()
        if caller and caller.key and caller.key.role != "operator":
            raise Forbidden("Only an operator may create an app. Leave out `application`.")
        if fields.get("uid") not in (None, draft.app):
            raise Invalid("Use the uid that names the message's app.", "body", "application", "uid")
        fields |= edits.uid_to_create(draft.app, fields, lambda: self._config.app(draft.app))
        with suppress(edits.UidTaken):
            await self._config_writer.write(
                lambda config: edits.create_app(config, fields),
                actor=caller.name if caller else self._topics.requests,
            )

    async def publish(self, drafts: list[Draft]) -> list[Outcome]:
        """An outcome for each draft. Every message in the result is durable.

        `Unavailable`, whether raised or given as an outcome, leaves open whether it was appended.
        """
        call = _Call(drafts)
        await self._groups.submit(call)
        if call.claims:
            await self._publish_stragglers(call)
        return call.outcomes

    async def publish_valid(self, parsed: list[Draft | Refusal]) -> list[Outcome]:
        """As `publish`, where those already refused keep their places."""
        outcomes = iter(await self.publish([p for p in parsed if isinstance(p, Draft)]))
        return [next(outcomes) if isinstance(p, Draft) else p for p in parsed]

    async def _publish_group(self, calls: list[_Call]) -> None:
        catching_up = self._feed.catch_up()
        config = self._config
        keyed = [d.app for call in calls for d in call.drafts if d.key or d.fields.event_id]
        # A claim needs only the app's id, so with that at hand it need not wait for the config.
        if not (keyed and all(map(config.find_app, keyed))):
            await catching_up
        at_ms, offset = now_ms(), config.offset
        claims: list[Claim] = []
        for call in calls:
            for index, draft in enumerate(call.drafts):
                call.outcomes.append(outcome := self._route(draft, at_ms))
                if (draft.key or draft.fields.event_id) and isinstance(outcome, MessageAccepted):
                    call.claims[index] = made = self._claims.of(outcome)
                    claims += made
        if claims:
            await self._claim(calls, claims)
        await catching_up
        if config.offset != offset:
            for call in calls:
                self._route_again(call, at_ms)
        await self._append(
            [o for call in calls for i, o in enumerate(call.outcomes) if i not in call.claims]
        )

    def _route_again(self, call: _Call, at_ms: int) -> None:
        for index, (draft, before) in enumerate(zip(call.drafts, call.outcomes, strict=True)):
            after = self._route(draft, at_ms)
            if isinstance(after, Refusal):
                call.claims.pop(index, None)
            elif isinstance(before, MessageAccepted) and before.app == after.app:
                after = replace(after, id=before.id)
            elif draft.key or draft.fields.event_id:
                call.claims.pop(index, None)
                after = Unavailable("The app changed while this was being published. Try again.")
            call.outcomes[index] = after

    async def _claim(self, calls: list[_Call], claims: list[Claim]) -> None:
        claiming = self._claims.make(claims)
        await asyncio.wait([claiming], timeout=_CLAIM_WAIT_S)
        all_won = claiming.done() and not claiming.exception() and not claiming.result()
        for call in calls:
            call.claiming = claiming
            if all_won:
                call.claims.clear()

    async def _publish_stragglers(self, call: _Call) -> None:
        assert call.claiming
        outcomes = call.outcomes
        try:
            met = await asyncio.shield(call.claiming)
        except Unavailable as outage:
            met = set()
            for index in call.claims:
                if not _key_is_made_up(call.drafts[index]):
                    outcomes[index] = outage
        contested = {i: made for i, made in call.claims.items() if not met.isdisjoint(made)}
        try:
            await self._append([outcomes[i] for i in call.claims if i not in contested])
        except Unavailable as outage:
            for index in call.claims:
                outcomes[index] = outage
            return
        # Only now, since a message may repeat one that came earlier in the same call.
        contests = (self._contest(outcomes[i], made, met) for i, made in contested.items())
        for index, outcome in zip(contested, await asyncio.gather(*contests), strict=True):
            outcomes[index] = outcome

    def _route(self, draft: Draft, at_ms: int) -> Outcome:
        fields, key = draft.fields, draft.caller and draft.caller.key
        context, channels = fields.context or "default", tuple(fields.channels or ())
        try:
            app = self._config.app(draft.app)
            on, off = (
                ((self._config.endpoint(app.id, draft.tested).id,), ())
                if draft.tested
                else self._router.route(app.id, fields.event_type, context, channels)
            )
        except NotFound as refusal:
            return refusal
        return MessageAccepted(
            draft.id or self._ids.next(at_ms),
            app.id,
            fields.event_type,
            draft.payload,
            on,
            self._config.offset,
            digest(b"key", app.id.encode(), draft.key) + draft.body if draft.key else None,
            fields.event_id,
            channels,
            tuple(fields.tags or ()),
            context,
            draft.content_type,
            to_ms(fields.deliver_at) if fields.deliver_at else None,
            draft.tested is not None,
            draft.sample,
            off,
            key.name if key else None,
            draft.payload_kept_ms,
            draft.headers,
            app.policy,
            draft.via,
        )

    async def _append(self, outcomes: list[Outcome]) -> None:
        topics = self._topics
        if messages := [outcome for outcome in outcomes if isinstance(outcome, MessageAccepted)]:
            for message in messages:
                self._writer.post(topics.deliveries_at(topics.partition_of(message.app)), message)
            await self._writer.flush()
            self._accepted.inc(len(messages))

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
        return Repeat(f"This app already has a message with the eventId {message.event_id!r}.", id_)
    if claim.body != body:
        return KeyReused("This idempotency key was already used with another body.", id_)
    return replace(message, id=id_)
