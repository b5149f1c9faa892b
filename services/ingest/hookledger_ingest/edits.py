"""The rules for changing apps and policies, and those that apps share with endpoints."""

from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import msgspec
from pydantic.alias_generators import to_camel

from hookledger_common import policies
from hookledger_common.clock import DAY_MS, now_ms
from hookledger_common.config import Config
from hookledger_common.config_writer import Edit
from hookledger_common.entities import OPERATOR, App, Endpoint, Policy
from hookledger_common.errors import Conflict, Invalid
from hookledger_common.ids import new_id
from hookledger_common.names import NAME
from hookledger_common.settings import Settings
from hookledger_ingest.inputs import ID

Fields = dict[str, Any]
Editable = TypeVar("Editable", App, Endpoint)


# A PUT resets the fields it omits, as Svix's callers expect, but only those that Svix has.
_APP_PUT = dict.fromkeys(["metadata", "throttle_rate"])
_SPELLINGS = {"event_types": "filter_types", "throttle_rate": "rate_limit"}


class UidTaken(Conflict):
    def __init__(self, app: App) -> None:
        super().__init__(f"Another app already has the uid {app.uid!r}.")
        self.app = app


def create_app(config: Config, fields: Fields) -> Edit:
    return _save_app(config, None, new(App, "app", one_spelling(fields, None)))


def put_app(config: Config, ref: str, fields: Fields) -> Edit:
    if not (before := config.find_app(ref)):
        return create_app(config, fields | uid_to_create(ref, fields, lambda: config.app(ref)))
    omitted = _APP_PUT | uid_to_keep(ref, before)
    return change_app(config, ref, omitted | one_spelling(fields, before))


def change_app(config: Config, ref: str, fields: Fields) -> Edit:
    before = config.app(ref)
    fields = one_spelling(fields, before) | {"name": fields.get("name") or before.name}
    return _save_app(config, before, changed(before, fields))


def delete_app(config: Config, ref: str) -> Edit:
    app = config.app(ref)
    if app.id == OPERATOR.id:
        raise Conflict("The operator app is built in. To stop the alerts, delete its endpoints.")
    return Edit((app.id,), deleted=(app,))


def put_policy(policy: Policy, settings: Settings) -> Edit:
    _refuse_built_in(policy.name)
    longest_ms = sum(policy.delays_seconds) * 1000 * (1 + policies.JITTER)
    if longest_ms > settings.retention_days * DAY_MS:
        advice = f"With jitter these outlast the {settings.retention_days:g} days of retention."
        raise Invalid(advice, "body", "delaysSeconds")
    return Edit((f"policy:{policy.name}",), saved=(policy,))


def delete_policy(config: Config, name: str) -> Edit:
    _refuse_built_in(name)
    policy = config.policy(name)
    users: tuple[App | Endpoint, ...] = (*config.apps.values(), *config.endpoints.values())
    if user := next((each for each in users if name in _policies_of(each).values()), None):
        raise Conflict(f"{user.id} still uses this policy. Give it another one first.")
    return Edit((f"policy:{name}",), deleted=(policy,))


def _refuse_built_in(name: str) -> None:
    if name in policies.BUILT_IN:
        raise Conflict(f"{name!r} is built in. Make a policy with another name.")


def one_spelling(fields: Fields, before: App | Endpoint | None) -> Fields:
    """Merges the fields that have two names.

    Both come back from a caller who edits what a GET gave, and then the edited one counts.
    SDKs that know both names of the rate may send the unused one as null.
    """
    fields = dict(fields)
    for name, other in _SPELLINGS.items():
        if other not in fields:
            continue
        value = fields.pop(other)
        if (twin := fields.setdefault(name, value)) == value:
            continue
        stored = msgspec.json.decode(msgspec.json.encode(getattr(before, name, None)))
        for unmeant in (None, stored) if name == "throttle_rate" else (stored, None):
            if unmeant in (value, twin):
                fields[name] = twin if value == unmeant else value
                break
        else:
            advice = f"This is another name for {to_camel(name)}. Give only one of them."
            raise Invalid(advice, "body", to_camel(other))
    return fields


def uid_to_create(ref: str, fields: Fields, look_up: Callable[[], object]) -> Fields:
    """For a PUT to a path that names nothing. `look_up` refuses one that cannot be a uid."""
    if ID.fullmatch(ref) or not NAME.shape.fullmatch(ref):
        look_up()
    return {"uid": fields.get("uid") or ref}


def uid_to_keep(ref: str, before: App | Endpoint) -> Fields:
    """A PUT that omits the uid keeps the one in its path, so that repeating it changes nothing."""
    return {"uid": ref if ref == before.uid else None}


def new(kind: type[Editable], prefix: str, fields: Fields) -> Editable:
    at_ms = now_ms()
    return _build(kind, fields | {"id": new_id(prefix, at_ms), "updated_ms": at_ms})


def changed(before: Editable, fields: Fields) -> Editable:
    return _build(type(before), msgspec.structs.asdict(before) | fields | {"updated_ms": now_ms()})


def _build(kind: type[Editable], fields: Fields) -> Editable:
    return msgspec.convert({k: value for k, value in fields.items() if value is not None}, kind)


def _save_app(config: Config, before: App | None, app: App) -> Edit:
    if app.id == OPERATOR.id and (app.name, app.uid) != (OPERATOR.name, OPERATOR.uid):
        raise Conflict("The operator app is built in, and keeps its name and uid.")
    scopes = [app.id, *policy_scope(config, before, app)]
    if app.uid and not (before and before.uid == app.uid):
        if holder := config.find_app(app.uid):
            raise UidTaken(holder)
        scopes.append(f"uid:{app.uid}")
    return Edit(tuple(scopes), saved=(app,))


def policy_scope(config: Config, before: Editable | None, after: Editable) -> Iterator[str]:
    """Taking up a policy conflicts with deleting it."""
    held = _policies_of(before).values() if before else ()
    for field, name in _policies_of(after).items():
        if name and name not in policies.BUILT_IN and name not in held:
            if name not in config.policies:
                advice = f"No policy is named {name!r}. Make it with PUT /policy/{name}."
                raise Invalid(advice, "body", field)
            yield f"policy:{name}"


def _policies_of(user: App | Endpoint) -> dict[str, str | None]:
    return {"policy": user.policy, "jobPolicy": user.job_policy if isinstance(user, App) else None}
