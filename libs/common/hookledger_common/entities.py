"""What operators configure. These are stored by field name, so a new field needs a default."""

from typing import Literal

import msgspec

Kind = Literal["webhook", "slack", "discord"]
Layout = Literal["link", "summary", "full"]
Source = Literal["channel", "bundle"]
ReplayStatus = Literal["running", "finished", "cancelled"]
Role = Literal["operator", "reader", "publisher", "portal"]


class Entity(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True, gc=False):
    pass


class Topology(Entity, tag="topology/1", frozen=True, kw_only=True):
    """Saved once, so that resized topics are noticed."""

    partitions: int


class Policy(Entity, tag="policy/1", frozen=True, kw_only=True):
    name: str
    delays_seconds: tuple[float, ...]
    retry_client_errors: bool = True


class App(Entity, tag="app/1", frozen=True, kw_only=True):
    id: str
    name: str
    updated_ms: int
    uid: str | None = None
    metadata: dict[str, str] = {}
    policy: str | None = None
    throttle_rate: int | None = None
    max_connections: int | None = None
    svix_headers: bool = True
    job_policy: str | None = None
    digest_emails: tuple[str, ...] = ()


OPERATOR = App(id="app_" + "0" * 27, name="Operator", uid="operator", updated_ms=0)
"""Every installation has this app, whose messages are the alerts."""


class Connection(Entity, frozen=True, kw_only=True):
    """An endpoint's link to the channel or bundle of that name."""

    kind: Source
    name: str
    enabled: bool = True
    layout: Layout = "summary"


class FormerSecret(Entity, frozen=True, kw_only=True):
    """Still signs, beside the current secret, until then."""

    secret: str
    until_ms: int


class Endpoint(Entity, tag="endpoint/1", frozen=True, kw_only=True):
    id: str
    app: str
    secret: str
    updated_ms: int
    url: str = ""
    """Only a chat endpoint may have none."""
    uid: str | None = None
    name: str | None = None
    kind: Kind = "webhook"
    description: str = ""
    metadata: dict[str, str] = {}
    disabled: bool = False
    paused: bool = False
    paused_because: str | None = None
    """Set when Hookledger paused it by itself."""
    event_types: tuple[str, ...] | None = None
    connections: tuple[Connection, ...] | None = None
    """None takes every message, whatever its channels. Empty takes none."""
    contexts: tuple[str, ...] = ("default",)
    policy: str | None = None
    timeout_seconds: float = 30
    expected_status: tuple[int, ...] | None = None
    max_concurrency: int = 64
    throttle_rate: int | None = None
    headers: dict[str, str] = {}
    former_secrets: tuple[FormerSecret, ...] = ()
    token: str | None = None
    channel_id: str | None = None

    @property
    def address(self) -> tuple[str, str | None]:
        """What a delivery keeps for good: the URL, or a bot's channel."""
        return self.url, self.channel_id


class Channel(Entity, tag="channel/1", frozen=True, kw_only=True):
    """Describes a source of messages. Messages and connections may name one that has none."""

    app: str
    name: str
    title: str = ""


class Bundle(Entity, tag="bundle/1", frozen=True, kw_only=True):
    app: str
    name: str
    title: str = ""
    channels: tuple[str, ...] = ()


class ChannelErasure(Entity, tag="channel-erasure/1", frozen=True, kw_only=True):
    """Erases an endpoint's deliveries from before this id's time that came by a lost connection.

    Those are the ones whose message has any of `channels` and none of `kept`.
    """

    id: str
    app: str
    endpoint: str
    channels: tuple[str, ...]
    kept: tuple[str, ...] = ()


class EventType(Entity, tag="event-type/1", frozen=True, kw_only=True):
    name: str
    created_ms: int
    updated_ms: int
    description: str = ""
    archived: bool = False
    deprecated: bool = False
    group_name: str | None = None
    feature_flags: tuple[str, ...] | None = None
    schemas: str | None = None
    """As JSON text, which holds any number that a schema can."""


class Key(Entity, tag="key/1", frozen=True, kw_only=True):
    id: str
    role: Role
    name: str
    digest: bytes
    """SHA-256 of the token, which is not kept."""
    apps: tuple[str, ...] = ()
    expires_ms: int | None = None
    read_only: bool = False


class ManualRetry(Entity, tag="retry/1", frozen=True, kw_only=True):
    """A record of who asked. No fold keeps it."""

    id: str
    app: str | None
    attempts: dict[str, int]
    """For each delivery that was queued, how many attempts it had had."""
    skipped: dict[str, str]


class Replay(Entity, tag="replay/1", frozen=True, kw_only=True):
    id: str
    app: str
    endpoint: str | None
    select: str
    since_ms: int
    until_ms: int
    """The first millisecond after its range."""
    updated_ms: int
    event_types: tuple[str, ...] | None = None
    channel: str | None = None
    tag: str | None = None
    use_current_url: bool = False
    rate: float | None = None
    task: str = "endpoint.bulk-replay"
    """What Svix calls it."""
    status: ReplayStatus = "running"
    matched: int = 0
    queued: int = 0
    """Set when it ends."""


AnyEntity = (
    ManualRetry
    | Replay
    | Topology
    | Policy
    | App
    | Endpoint
    | Channel
    | Bundle
    | ChannelErasure
    | EventType
    | Key
)
