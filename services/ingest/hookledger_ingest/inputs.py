"""The bodies that create and change apps, endpoints and policies."""

import re
from typing import Annotated, Any

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    StringConstraints,
    model_validator,
)
from pydantic.alias_generators import to_camel

from hookledger_common.entities import Kind
from hookledger_common.mail import clean_address
from hookledger_common.names import EVENT_PATTERN, LABEL, NAME
from hookledger_common.policies import MAX_RETRIES
from hookledger_common.signing import clean_secret
from hookledger_common.urls import normalise_url

_READ_ONLY = frozenset(
    {
        "id",
        "createdAt",
        "updatedAt",
        "builtIn",
        "version",
        "hasToken",
        "pausedBecause",
        "connectionsOff",
    }
)
ID = re.compile(r"(app|ep)_[0-9a-f]{27}")


def _not_an_id(uid: str) -> str:
    if ID.fullmatch(uid):
        raise ValueError("Choose a uid that does not look like one of Hookledger's ids.")
    return uid


def _new_url(text: str) -> str:
    return text.strip() and normalise_url(text, add_scheme=True)


def _edited_url(text: str) -> str:
    return text.strip() and normalise_url(text, add_scheme=False)


def _token(text: str) -> str | None:
    token = re.sub(r"(?i)^(bot|bearer) +", "", text.strip())
    if not re.fullmatch(r"[!-~]{0,512}", token):
        raise ValueError("Paste the bot's token alone: up to 512 ASCII characters, with no spaces.")
    return token or None


def _channel_id(text: str) -> str | None:
    if not re.fullmatch(r"([#@]?[A-Za-z0-9_-]{1,80})?", text.strip()):
        raise ValueError("Use the channel's id, such as C0123456789, and not a link to it.")
    return text.strip() or None


Name = Annotated[str, AfterValidator(NAME.clean)]
Uid = Annotated[Name, AfterValidator(_not_an_id)]
Label = Annotated[str, AfterValidator(LABEL.clean)]
Labels = Annotated[list[Label], Field(max_length=1000)]
EventPattern = Annotated[str, AfterValidator(EVENT_PATTERN.clean)]
EventPatterns = Annotated[list[EventPattern], Field(min_length=1, max_length=1000)]
Line = Annotated[str, StringConstraints(strip_whitespace=True, max_length=256)]
Count = Annotated[int, Field(ge=0, le=2**31 - 1)]
Title = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=256)]
Text = Annotated[str, Field(max_length=4096)]
Metadata = Annotated[dict[Annotated[str, Field(max_length=256)], Text], Field(max_length=64)]
Secret = Annotated[str, AfterValidator(clean_secret)]
Status = Annotated[int, Field(ge=200, le=299)]


class In(BaseModel):
    """A misspelt field is refused. Those that a GET adds may be sent back, and are ignored."""

    model_config = ConfigDict(alias_generator=to_camel, extra="forbid")

    @model_validator(mode="before")
    @classmethod
    def _tidy(cls, body: Any) -> Any:
        if not isinstance(body, dict):
            return body
        return {name: value for name, value in body.items() if name not in _READ_ONLY}

    def given(self) -> dict[str, Any]:
        """The fields that the caller sent. A null stands for the field's default."""
        return self.model_dump(exclude_unset=True)


class Throttled(In):
    throttle_rate: Count | None = Field(None, description="Stored, and not enforced.")
    rate_limit: Count | None = Field(None, description="Another name for `throttleRate`.")


class AppPatch(Throttled):
    name: Title | None = None
    uid: Uid | None = None
    metadata: Metadata | None = None
    policy: Name | None = None
    job_policy: Name | None = Field(None, description="For reported jobs. Defaults to `hourly`.")
    max_connections: Count | None = None
    svix_headers: bool | None = None
    digest_emails: list[Annotated[str, AfterValidator(clean_address)]] | None = Field(
        None, max_length=20, description="Who gets the daily email of failures. Empty is off."
    )


class AppIn(AppPatch):
    name: Title


class EndpointUpdate(Throttled):
    url: Annotated[str, AfterValidator(_edited_url)] | None = None
    uid: Uid | None = None
    name: Title | None = Field(None, description="Defaults to the URL's host.")
    kind: Kind | None = Field(None, description="Cannot be changed.")
    token: Annotated[str, AfterValidator(_token)] | None = None
    channel_id: Annotated[str, AfterValidator(_channel_id)] | None = None
    secret: Secret | None = None
    headers: dict[str, str] | None = None
    description: Text | None = None
    metadata: Metadata | None = None
    disabled: bool | None = None
    paused: bool | None = None
    event_types: EventPatterns | None = None
    filter_types: EventPatterns | None = Field(None, description="Another name for `eventTypes`.")
    channels: Labels | None = None
    contexts: list[Label] | None = Field(None, min_length=1, max_length=32)
    policy: Name | None = None
    timeout_seconds: float | None = Field(None, ge=0.1, le=120)
    expected_status: list[Status] | None = Field(None, min_length=1, max_length=100)
    max_concurrency: int | None = Field(None, ge=1, le=1024)


class EndpointIn(EndpointUpdate):
    url: Annotated[str, AfterValidator(_new_url)] | None = None


class HeadersIn(In):
    headers: dict[str, str]
    sensitive: list[str] | None = Field(None, description="Names whose stored values are kept.")


class HeadersPatch(In):
    headers: dict[str, str | None] | None = Field(None, description="A null removes that header.")
    delete_headers: list[str] | None = None


class RotationIn(In):
    key: Secret | None = None
    grace_period_seconds: int | None = Field(default=None, ge=0, le=7 * 86400)


class PolicyIn(In):
    name: str | None = Field(None, description="Ignored: the path names the policy.")
    delays_seconds: tuple[Annotated[float, Field(ge=0, le=1e9)], ...] = Field(
        max_length=MAX_RETRIES
    )
    retry_client_errors: bool = True
