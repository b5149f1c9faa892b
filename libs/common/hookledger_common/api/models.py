"""The shapes that both the write API and the read API answer with."""

import json
from datetime import datetime
from typing import Any, Self

import msgspec
from pydantic import BaseModel, ConfigDict, Field
from pydantic.alias_generators import to_camel

from hookledger_common import policies
from hookledger_common.clock import to_datetime
from hookledger_common.entities import (
    App,
    Bundle,
    Channel,
    Endpoint,
    EventType,
    Layout,
    Policy,
    Source,
)
from hookledger_common.ids import time_of
from hookledger_common.urls import mask_url, parse_target


class Out(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, validate_by_name=True)


class ErrorOut(Out):
    code: str
    detail: str | list[dict[str, Any]]


class Dated(Out):
    id: str
    created_at: datetime
    updated_at: datetime
    throttle_rate: int | None = Field(description="Stored for Svix's callers, and not enforced.")
    rate_limit: int | None = Field(description="Another name for `throttleRate`.")

    @classmethod
    def _of(cls, entity: App | Endpoint, **overrides: Any) -> Self:
        """Takes only the fields that the model declares, so a secret cannot slip out."""
        return cls(
            **msgspec.structs.asdict(entity) | overrides,
            rate_limit=entity.throttle_rate,
            created_at=to_datetime(time_of(entity.id)),
            updated_at=to_datetime(entity.updated_ms),
        )


class AppOut(Dated):
    uid: str | None
    name: str
    metadata: dict[str, str]
    policy: str | None
    job_policy: str | None
    max_connections: int | None
    svix_headers: bool
    digest_emails: list[str]

    @classmethod
    def of(cls, app: App) -> Self:
        return cls._of(app)


class EndpointOut(Dated):
    uid: str | None
    name: str
    kind: str
    url: str = Field(description="Empty for a bot.")
    channel_id: str | None
    has_token: bool
    description: str
    metadata: dict[str, str]
    disabled: bool
    paused: bool
    paused_because: str | None
    event_types: list[str] | None
    filter_types: list[str] | None = Field(description="Another name for `eventTypes`.")
    channels: list[str] | None
    connections_off: int
    contexts: list[str]
    policy: str | None
    timeout_seconds: float
    expected_status: list[int] | None
    max_concurrency: int
    version: int = Field(1, description="Always 1. Older Svix SDKs require it.")

    @classmethod
    def of(cls, endpoint: Endpoint) -> Self:
        connections = endpoint.connections
        return cls._of(
            endpoint,
            name=name_of(endpoint),
            has_token=endpoint.token is not None,
            filter_types=endpoint.event_types,
            channels=connections and [c.name for c in connections if c.kind == "channel"],
            connections_off=sum(not c.enabled for c in connections or ()),
        )


class SecretOut(Out):
    key: str


class ConnectionOut(Out):
    kind: Source
    name: str
    enabled: bool
    layout: Layout

    @classmethod
    def all_of(cls, endpoint: Endpoint) -> list[Self]:
        return [cls(**msgspec.structs.asdict(each)) for each in endpoint.connections or ()]


class ChannelOut(Out):
    name: str
    title: str

    @classmethod
    def of(cls, source: Channel | Bundle) -> Self:
        return cls(**msgspec.structs.asdict(source))


class BundleOut(ChannelOut):
    channels: list[str]


class EventTypeOut(Out):
    name: str
    description: str
    archived: bool
    deprecated: bool
    group_name: str | None
    feature_flag: str | None = Field(description="The first of `featureFlags`.")
    feature_flags: list[str] | None
    schemas: dict[str, Any] | None
    created_at: datetime
    updated_at: datetime

    @classmethod
    def of(cls, event_type: EventType, *, with_content: bool = True) -> Self:
        schemas = json.loads(event_type.schemas) if with_content and event_type.schemas else None
        return cls(
            **msgspec.structs.asdict(event_type) | {"schemas": schemas},
            feature_flag=next(iter(event_type.feature_flags or ()), None),
            created_at=to_datetime(event_type.created_ms),
            updated_at=to_datetime(event_type.updated_ms),
        )


class PolicyOut(Out):
    name: str
    delays_seconds: list[float]
    retry_client_errors: bool
    built_in: bool

    @classmethod
    def of(cls, policy: Policy) -> Self:
        return cls(**msgspec.structs.asdict(policy), built_in=policy.name in policies.BUILT_IN)


def masked_url(endpoint: Endpoint) -> str:
    return mask_url(endpoint.url, chat=endpoint.kind != "webhook")


def name_of(endpoint: Endpoint) -> str:
    return endpoint.name or (parse_target(endpoint.url).host if endpoint.url else endpoint.kind)
