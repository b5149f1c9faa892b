"""The rules for changing apps, endpoints and policies. Each function decides one `Edit`."""

from collections.abc import Iterator
from typing import Any, TypeVar

import msgspec

from hookledger_common import policies
from hookledger_common.clock import DAY_MS, now_ms
from hookledger_common.config import Config
from hookledger_common.config_writer import Edit
from hookledger_common.entities import App, Connection, Endpoint, Policy
from hookledger_common.errors import Conflict, Invalid
from hookledger_common.ids import new_id
from hookledger_common.settings import Settings
from hookledger_common.signing import new_secret

Fields = dict[str, Any]
Editable = TypeVar("Editable", App, Endpoint)


def create_app(config: Config, fields: Fields) -> Edit:
    return _save_app(config, None, _new(App, "app", fields))


def change_app(config: Config, ref: str, fields: Fields) -> Edit:
    before = config.app(ref)
    return _save_app(config, before, _changed(before, fields))


def delete_app(config: Config, ref: str) -> Edit:
    app = config.app(ref)
    return Edit((app.id,), deleted=(app,))


def create_endpoint(config: Config, app_ref: str, fields: Fields, settings: Settings) -> Edit:
    app = config.app(app_ref)
    if len(config.endpoints_of(app.id)) >= (limit := settings.max_endpoints_per_app):
        raise Conflict(f"This app has reached the limit of {limit} endpoints.")
    own = {"app": app.id, "secret": fields.get("secret") or new_secret()}
    return _save_endpoint(config, None, _new(Endpoint, "ep", fields | own), settings)


def change_endpoint(
    config: Config, app_ref: str, ref: str, fields: Fields, settings: Settings
) -> Edit:
    before = config.endpoint(config.app(app_ref).id, ref)
    return _save_endpoint(config, before, _changed(before, fields), settings)


def delete_endpoint(config: Config, app_ref: str, ref: str) -> Edit:
    endpoint = config.endpoint(config.app(app_ref).id, ref)
    return Edit((endpoint.app,), deleted=(endpoint,))


def put_policy(policy: Policy, settings: Settings) -> Edit:
    _refuse_built_in(policy.name)
    longest_ms = sum(policy.delays_seconds) * 1000 * (1 + policies.JITTER)
    if longest_ms > settings.retention_days * DAY_MS:
        advice = f"With jitter these outlast the {settings.retention_days} days of retention."
        raise Invalid(advice, "body", "delaysSeconds")
    return Edit((f"policy:{policy.name}",), saved=(policy,))


def delete_policy(config: Config, name: str) -> Edit:
    _refuse_built_in(name)
    policy = config.policy(name)
    users: tuple[App | Endpoint, ...] = (*config.apps.values(), *config.endpoints.values())
    if user := next((each for each in users if each.policy == name), None):
        raise Conflict(f"{user.id} still uses this policy. Give it another one first.")
    return Edit((f"policy:{name}",), deleted=(policy,))


def _refuse_built_in(name: str) -> None:
    if name in policies.BUILT_IN:
        raise Conflict(f"{name!r} is built in. Make a policy with another name.")


def _new(kind: type[Editable], prefix: str, fields: Fields) -> Editable:
    at_ms = now_ms()
    return _build(kind, fields | {"id": new_id(prefix, at_ms), "updated_ms": at_ms})


def _changed(before: Editable, fields: Fields) -> Editable:
    return _build(type(before), msgspec.structs.asdict(before) | fields | {"updated_ms": now_ms()})


def _build(kind: type[Editable], fields: Fields) -> Editable:
    if "channels" in fields:
        names = fields["channels"]
        fields["connections"] = names and [Connection(kind="channel", name=name) for name in names]
    return msgspec.convert({k: value for k, value in fields.items() if value is not None}, kind)


def _save_app(config: Config, before: App | None, app: App) -> Edit:
    scopes = [app.id, *_policy_scope(config, before, app)]
    if app.uid and not (before and before.uid == app.uid):
        if config.find_app(app.uid):
            raise Conflict(f"Another app already has the uid {app.uid!r}.")
        scopes.append(f"uid:{app.uid}")
    return Edit(tuple(scopes), saved=(app,))


def _save_endpoint(
    config: Config, before: Endpoint | None, endpoint: Endpoint, settings: Settings
) -> Edit:
    if len(endpoint.url.encode()) > settings.max_url_bytes:
        raise Invalid(f"Use at most {settings.max_url_bytes} bytes.", "body", "url")
    if endpoint.uid and config.find_endpoint(endpoint.app, endpoint.uid) not in (None, before):
        raise Conflict(f"Another endpoint of this app already has the uid {endpoint.uid!r}.")
    return Edit((endpoint.app, *_policy_scope(config, before, endpoint)), saved=(endpoint,))


def _policy_scope(config: Config, before: Editable | None, after: Editable) -> Iterator[str]:
    """Taking up a policy conflicts with deleting it."""
    name = after.policy
    if name and name not in policies.BUILT_IN and not (before and before.policy == name):
        if name not in config.policies:
            advice = f"No policy is named {name!r}. Make it with PUT /policy/{name}."
            raise Invalid(advice, "body", "policy")
        yield f"policy:{name}"
