"""What operators configure. These are stored by field name, so a new field needs a default."""

import msgspec


class Entity(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True, gc=False):
    pass


class Layout(Entity, tag="layout/1", frozen=True, kw_only=True):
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


class Endpoint(Entity, tag="endpoint/1", frozen=True, kw_only=True):
    id: str
    app: str
    url: str
    secret: str
    updated_ms: int
    uid: str | None = None
    name: str | None = None
    kind: str = "webhook"
    description: str = ""
    metadata: dict[str, str] = {}
    disabled: bool = False
    paused: bool = False
    event_types: tuple[str, ...] | None = None
    channels: tuple[str, ...] | None = None
    contexts: tuple[str, ...] = ("default",)
    policy: str | None = None
    timeout_seconds: float = 30
    expected_status: tuple[int, ...] | None = None
    max_concurrency: int = 64


AnyEntity = Layout | Policy | App | Endpoint
