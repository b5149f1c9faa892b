"""The bodies that create and change apps, endpoints and policies."""

import re
from functools import partial
from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    StringConstraints,
    create_model,
    model_validator,
)
from pydantic.alias_generators import to_camel

from hookledger_common.names import EVENT_PATTERN, LABEL, NAME
from hookledger_common.policies import MAX_RETRIES
from hookledger_common.signing import clean_secret
from hookledger_common.urls import normalise_url

_READ_ONLY = frozenset({"id", "createdAt", "updatedAt", "builtIn", "version"})


def _not_an_id(uid: str) -> str:
    if re.fullmatch(r"(app|ep)_[0-9a-f]{27}", uid):
        raise ValueError("Choose a uid that does not look like one of Hookledger's ids.")
    return uid


Name = Annotated[str, AfterValidator(NAME.clean)]
Uid = Annotated[Name, AfterValidator(_not_an_id)]
Label = Annotated[str, AfterValidator(LABEL.clean)]
EventPattern = Annotated[str, AfterValidator(EVENT_PATTERN.clean)]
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


class AppIn(In):
    name: Title
    uid: Uid | None = None
    metadata: Metadata | None = None
    policy: Name | None = None


class EndpointFields(In):
    uid: Uid | None = None
    name: Title | None = Field(None, description="Defaults to the URL's host.")
    kind: Literal["webhook"] | None = None
    description: Text | None = None
    metadata: Metadata | None = None
    disabled: bool | None = None
    paused: bool | None = None
    event_types: list[EventPattern] | None = Field(None, min_length=1, max_length=1000)
    channels: list[Label] | None = Field(None, max_length=1000)
    contexts: list[Label] | None = Field(None, min_length=1, max_length=32)
    policy: Name | None = None
    timeout_seconds: float | None = Field(None, ge=0.1, le=120)
    expected_status: list[Status] | None = Field(None, min_length=1, max_length=100)
    max_concurrency: int | None = Field(None, ge=1, le=1024)


class EndpointIn(EndpointFields):
    url: Annotated[str, AfterValidator(partial(normalise_url, add_scheme=True))]
    secret: Secret | None = None


class EndpointUpdate(EndpointFields):
    url: Annotated[str, AfterValidator(partial(normalise_url, add_scheme=False))]


class PolicyIn(In):
    name: str | None = Field(None, description="Ignored: the path names the policy.")
    delays_seconds: tuple[Annotated[float, Field(ge=0, le=1e9)], ...] = Field(
        max_length=MAX_RETRIES
    )
    retry_client_errors: bool = True


def _patch_of(model: type[In], name: str, required: str) -> Any:
    """`model`, where its one required field may be left out but is still never null."""
    field = model.model_fields[required]
    optional: dict[str, Any] = {required: (Annotated[field.annotation, *field.metadata], None)}
    return create_model(name, __base__=model, **optional)


AppPatch = _patch_of(AppIn, "AppPatch", "name")
EndpointPatch = _patch_of(EndpointUpdate, "EndpointPatch", "url")
