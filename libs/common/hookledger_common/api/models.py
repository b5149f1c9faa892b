"""The shapes that both the write API and the read API answer with."""

from datetime import datetime
from typing import Any, Self

import msgspec
from pydantic import BaseModel, ConfigDict
from pydantic.alias_generators import to_camel

from hookledger_common import policies
from hookledger_common.clock import to_datetime
from hookledger_common.entities import App, Endpoint, Policy
from hookledger_common.ids import time_of
from hookledger_common.urls import parse_target


class Out(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, validate_by_name=True)


class ErrorOut(Out):
    code: str
    detail: str | list[dict[str, Any]]


class Dated(Out):
    id: str
    created_at: datetime
    updated_at: datetime

    @classmethod
    def _of(cls, entity: App | Endpoint, **overrides: Any) -> Self:
        """Takes only the fields that the model declares, so a secret cannot slip out."""
        return cls(
            **msgspec.structs.asdict(entity) | overrides,
            created_at=to_datetime(time_of(entity.id)),
            updated_at=to_datetime(entity.updated_ms),
        )


class AppOut(Dated):
    uid: str | None
    name: str
    metadata: dict[str, str]
    policy: str | None

    @classmethod
    def of(cls, app: App) -> Self:
        return cls._of(app)


class EndpointOut(Dated):
    uid: str | None
    name: str
    kind: str
    url: str
    description: str
    metadata: dict[str, str]
    disabled: bool
    paused: bool
    event_types: list[str] | None
    channels: list[str] | None
    contexts: list[str]
    policy: str | None
    timeout_seconds: float
    expected_status: list[int] | None
    max_concurrency: int

    @classmethod
    def of(cls, endpoint: Endpoint) -> Self:
        channels = endpoint.connections and [each.name for each in endpoint.connections]
        return cls._of(endpoint, name=name_of(endpoint), channels=channels)


class PolicyOut(Out):
    name: str
    delays_seconds: list[float]
    retry_client_errors: bool
    built_in: bool

    @classmethod
    def of(cls, policy: Policy) -> Self:
        return cls(**msgspec.structs.asdict(policy), built_in=policy.name in policies.BUILT_IN)


def name_of(endpoint: Endpoint) -> str:
    return endpoint.name or (parse_target(endpoint.url).host if endpoint.url else endpoint.kind)
