"""The `config` topic folded into memory."""

from collections import OrderedDict
from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from hookledger_common import policies
from hookledger_common.changes import Change
from hookledger_common.clock import DAY_MS
from hookledger_common.entities import (
    OPERATOR,
    AnyEntity,
    App,
    Bundle,
    Channel,
    ChannelErasure,
    Connection,
    Endpoint,
    EventType,
    Key,
    Policy,
    Replay,
    Source,
    Topology,
)
from hookledger_common.errors import NotFound
from hookledger_common.ids import time_of

_NOTHING: dict[str, str] = {}
"""Stands for every empty `metadata` and `headers`, which would be an eighth of all the memory."""


class Config:
    def __init__(self) -> None:
        self.offset = 0
        """Every record before this one is folded."""
        self.topology: Topology | None = None
        self.apps: dict[str, App] = {}
        self.endpoints: dict[str, Endpoint] = {}
        self.policies: dict[str, Policy] = dict(policies.BUILT_IN)
        self.event_types: dict[str, EventType] = {}
        self.keys: dict[bytes, Key] = {}
        """By digest."""
        self.channels: dict[str, dict[str, Channel]] = {}
        self.bundles: dict[str, dict[str, Bundle]] = {}
        """Like `channels`: by app id, and then by name."""
        self.replays: dict[str, Replay] = {}
        self.running_replays: dict[str, Replay] = {}
        self.channel_erasures: list[ChannelErasure] = []
        self.erased: dict[str, int] = {}
        """When each deleted app and endpoint went, by id."""
        self.receipts: OrderedDict[bytes, Change] = OrderedDict()
        """The last day's changes that had an idempotency key."""
        self.skipped: set[int] = set()
        """The offsets of the changes that lost a race between replicas."""
        self._app_uids: dict[str, str] = {}
        self._endpoints_by_app: dict[str, dict[str, Endpoint]] = {}
        self._former: dict[str, list[tuple[int, Endpoint]]] = {}
        self._changed_at: dict[str, int] = {OPERATOR.id: -1}
        self._save(OPERATOR, -1)

    def find_app(self, ref: str) -> App | None:
        """`ref` is an id or a uid."""
        return self.apps.get(ref) or self.apps.get(self._app_uids.get(ref, ""))

    def app(self, ref: str) -> App:
        if app := self.find_app(ref):
            return app
        raise _no_app(ref)

    def endpoints_of(self, app_id: str) -> Mapping[str, Endpoint]:
        return self._endpoints_by_app.get(app_id, {})

    def find_endpoint(self, app_id: str, ref: str) -> Endpoint | None:
        endpoints = self.endpoints_of(app_id)
        return endpoints.get(ref) or next((e for e in endpoints.values() if e.uid == ref), None)

    def endpoint(self, app_id: str, ref: str) -> Endpoint:
        if endpoint := self.find_endpoint(app_id, ref):
            return endpoint
        raise NotFound(f"This app has no endpoint with the id or uid {ref[:256]!r}.")

    def endpoint_in(self, app_ref: str, ref: str) -> Endpoint:
        return self.endpoint(self.app(app_ref).id, ref)

    def revision(self, app_id: str) -> int:
        """Changes whenever the app, or an endpoint, channel or bundle of it, does."""
        return self._changed_at[app_id]

    def known_channels(self, app_id: str) -> dict[str, Channel]:
        """Those that are described, connected or in a bundle."""
        names = {name for b in self.bundles.get(app_id, {}).values() for name in b.channels}
        for endpoint in self.endpoints_of(app_id).values():
            names.update(c.name for c in endpoint.connections or () if c.kind == "channel")
        bare = {name: Channel(app=app_id, name=name) for name in names}
        return bare | self.channels.get(app_id, {})

    def channel(self, app_id: str, name: str) -> Channel:
        if channel := self.known_channels(app_id).get(name):
            return channel
        raise NotFound(f"This app has no channel named {name[:256]!r}.")

    def bundle(self, app_id: str, name: str) -> Bundle:
        if bundle := self.bundles.get(app_id, {}).get(name):
            return bundle
        raise NotFound(f"This app has no bundle named {name[:256]!r}.")

    def event_type(self, name: str) -> EventType:
        if event_type := self.event_types.get(name):
            return event_type
        raise NotFound(f"No event type is named {name[:256]!r}.")

    def locate(
        self, app_ref: str | None, endpoint_ref: str | None, only_app: str | None
    ) -> tuple[str | None, str | None]:
        """The ids that a caller's filters name. Outside `only_app`, if given, nothing exists."""
        app_id = only_app
        if app_ref:
            app = self.find_app(app_ref)
            if app is None or only_app not in (None, app.id):
                raise _no_app(app_ref)
            app_id = app.id
        if not endpoint_ref:
            return app_id, None
        known = self.endpoints.get(endpoint_ref)
        endpoint = self.endpoint(app_id or (known.app if known else ""), endpoint_ref)
        return endpoint.app, endpoint.id

    def policy(self, name: str) -> Policy:
        if policy := self.policies.get(name):
            return policy
        raise NotFound(f"No policy is named {name[:256]!r}.")

    def policy_for(self, endpoint: Endpoint) -> Policy:
        name = endpoint.policy or self.apps[endpoint.app].policy
        return self.policies[name] if name else policies.DEFAULT

    def destination(self, endpoint: Endpoint, routed_at: int) -> Endpoint:
        """The last revision of the endpoint that had the address it had at that config offset."""
        for moved_at, former in self._former.get(endpoint.id, ()):
            # A delivery that had nowhere to go takes the first address that its endpoint got.
            if routed_at <= moved_at and any(former.address):
                return former
        return endpoint

    def channels_of(self, app_id: str, connection: Connection) -> tuple[str, ...]:
        if connection.kind == "channel":
            return (connection.name,)
        bundle = self.bundles.get(app_id, {}).get(connection.name)
        return bundle.channels if bundle else ()

    def connections_for(self, endpoint: Endpoint, channels: Sequence[str]) -> list[Connection]:
        """Those that cover any of these channels, switched on or not."""
        wanted = set(channels)
        return [
            connection
            for connection in endpoint.connections or ()
            if not wanted.isdisjoint(self.channels_of(endpoint.app, connection))
        ]

    def is_switched_off(self, endpoint: Endpoint, channels: Sequence[str]) -> bool:
        """For a delivery that was already made. Losing a connection does not switch it off."""
        covering = self.connections_for(endpoint, channels) if endpoint.connections else ()
        return endpoint.disabled or (bool(covering) and not any(c.enabled for c in covering))

    def fold(self, change: Change, offset: int) -> bool:
        """False if the change lost a race, and was skipped."""
        self.offset = offset + 1
        if any(self._changed_at.get(scope, -1) >= change.basis for scope in change.scopes):
            self.skipped.add(offset)
            return False
        for entity in change.saved:
            self._save(entity, offset)
        for entity in change.deleted:
            self._delete(entity, time_of(change.id))
        for scope in change.scopes:
            self._changed_at[self._one_copy(scope)] = offset
        if change.receipt:
            self._keep_receipt(change.receipt.key, change)
        return True

    def _one_copy(self, text: str) -> str:
        """An app's id is kept once, however many records spell it out."""
        return app.id if (app := self.apps.get(text)) else text

    def _save(self, entity: AnyEntity, offset: int) -> None:
        match entity:
            case Topology():
                self.topology = entity
            case Policy():
                self.policies[entity.name] = entity
            case EventType():
                self.event_types[entity.name] = entity
            case Key():
                self.keys[entity.digest] = entity
            case Channel():
                self.channels.setdefault(entity.app, {})[entity.name] = entity
            case Bundle():
                self.bundles.setdefault(entity.app, {})[entity.name] = entity
            case Replay():
                self.replays[entity.id] = self.running_replays[entity.id] = entity
                if entity.status != "running":
                    del self.running_replays[entity.id]
            case ChannelErasure():
                self.channel_erasures.append(entity)
            case App():
                if (before := self.apps.get(entity.id)) and before.uid:
                    del self._app_uids[before.uid]
                if entity.uid:
                    self._app_uids[entity.uid] = entity.id
                self.apps[entity.id] = replace(entity, metadata=entity.metadata or _NOTHING)
            case Endpoint():
                entity = replace(
                    entity,
                    app=self._one_copy(entity.app),
                    metadata=entity.metadata or _NOTHING,
                    headers=entity.headers or _NOTHING,
                )
                if (former := self.endpoints.get(entity.id)) and former.address != entity.address:
                    self._former.setdefault(entity.id, []).append((offset, former))
                self.endpoints[entity.id] = entity
                self._endpoints_by_app.setdefault(entity.app, {})[entity.id] = entity

    def _delete(self, entity: AnyEntity, at_ms: int) -> None:
        match entity:
            case Policy():
                del self.policies[entity.name]
            case EventType():
                del self.event_types[entity.name]
            case Key():
                self.keys.pop(entity.digest, None)
            case Channel():
                self.channels.get(entity.app, {}).pop(entity.name, None)
                self._disconnect(entity.app, "channel", entity.name)
                for name, bundle in (bundles := self.bundles.get(entity.app, {})).items():
                    rest = tuple(each for each in bundle.channels if each != entity.name)
                    bundles[name] = replace(bundle, channels=rest)
            case Bundle():
                del self.bundles[entity.app][entity.name]
                self._disconnect(entity.app, "bundle", entity.name)
            case App():
                for endpoint in list(self.endpoints_of(entity.id).values()):
                    self._delete(endpoint, at_ms)
                for owned in (self._endpoints_by_app, self.channels, self.bundles):
                    owned.pop(entity.id, None)
                self._app_uids.pop(entity.uid or "", None)
                del self.apps[entity.id]
                self.erased[entity.id] = at_ms
            case Endpoint():
                del self.endpoints[entity.id], self._endpoints_by_app[entity.app][entity.id]
                self._former.pop(entity.id, None)
                self.erased[entity.id] = at_ms

    def _disconnect(self, app_id: str, kind: Source, name: str) -> None:
        """Done by the fold, since a change that listed every endpoint could outgrow a record."""
        for endpoint in list(self.endpoints_of(app_id).values()):
            had = endpoint.connections or ()
            if (rest := tuple(c for c in had if (c.kind, c.name) != (kind, name))) != had:
                self._save(replace(endpoint, connections=rest), self.offset - 1)

    def _keep_receipt(self, key: bytes, change: Change) -> None:
        self.receipts.pop(key, None)
        self.receipts[key] = change
        oldest_ms = time_of(change.id) - DAY_MS
        while time_of(next(iter(self.receipts.values())).id) < oldest_ms:
            self.receipts.popitem(last=False)


def _no_app(ref: str) -> NotFound:
    return NotFound(f"No app has the id or uid {ref[:256]!r}.")
