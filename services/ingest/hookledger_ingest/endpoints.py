"""The rules for changing endpoints. Each public function decides one `Edit`."""

from collections.abc import Mapping

from msgspec.structs import replace

from hookledger_common.clock import now_ms
from hookledger_common.config import Config
from hookledger_common.config_writer import Edit
from hookledger_common.entities import Endpoint, FormerSecret
from hookledger_common.errors import Conflict, Invalid
from hookledger_common.settings import Settings
from hookledger_common.signing import new_secret
from hookledger_ingest import connections, edits, headers
from hookledger_ingest.edits import Fields

GRACE_SECONDS = 24 * 3600
MAX_FORMER_SECRETS = 10
# A PUT resets the fields it omits, as Svix's callers expect, but only those that Svix has.
_PUT = dict.fromkeys(["metadata", "description", "disabled", "event_types", "throttle_rate"])


def create(config: Config, app_ref: str, fields: Fields, settings: Settings) -> Edit:
    app = config.app(app_ref)
    if len(config.endpoints_of(app.id)) >= (limit := settings.max_endpoints_per_app):
        raise Conflict(f"This app has reached the limit of {limit} endpoints.")
    own = {
        "app": app.id,
        "secret": fields.get("secret") or new_secret(),
        "headers": headers.merged({}, fields.get("headers") or {}),
    }
    endpoint = edits.new(Endpoint, "ep", edits.one_spelling(fields, None) | own)
    endpoint = connections.with_channels(config, endpoint, fields.get("channels"))
    return _save(config, None, endpoint, settings)


def put(config: Config, app_ref: str, ref: str, fields: Fields, settings: Settings) -> Edit:
    before = config.find_endpoint(config.app(app_ref).id, ref)
    if before is None:
        uid = edits.uid_to_create(ref, fields, lambda: config.endpoint_in(app_ref, ref))
        return create(config, app_ref, fields | uid, settings)
    bundled = any(each.kind == "bundle" for each in before.connections or ())
    omitted: Fields = _PUT | edits.uid_to_keep(ref, before) | {"channels": [] if bundled else None}
    return change(config, before, omitted | edits.one_spelling(fields, before), settings)


def change(config: Config, before: Endpoint, fields: Fields, settings: Settings) -> Edit:
    fields = edits.one_spelling(fields, before)
    # Waiting deliveries keep their address, which means nothing to another provider.
    if fields.pop("kind", None) not in (None, before.kind):
        raise Invalid("An endpoint keeps its kind. Create another endpoint.", "body", "kind")
    if before.kind == "webhook" and fields.get("url") is None:
        fields.pop("url", None)
    if "paused" in fields and not fields["paused"]:
        fields["paused_because"] = None
    if "headers" in fields:
        fields["headers"] = headers.merged({}, fields["headers"] or {})
    secret = fields.pop("secret", None)
    endpoint = edits.changed(before, fields)
    if secret:
        endpoint = _rotated(endpoint, secret, GRACE_SECONDS)
    if "channels" in fields:
        endpoint = connections.with_channels(config, endpoint, fields["channels"])
    return _save(config, before, endpoint, settings)


def delete(endpoint: Endpoint) -> Edit:
    return Edit((endpoint.app,), deleted=(endpoint,))


def set_headers(endpoint: Endpoint, changes: Mapping[str, str | None], *, keep: bool) -> Edit:
    fields = {"headers": headers.merged(endpoint.headers if keep else {}, changes)}
    return Edit((endpoint.app,), saved=(edits.changed(endpoint, fields),))


def rotate(endpoint: Endpoint, secret: str | None, grace_seconds: int | None) -> Edit:
    grace_seconds = GRACE_SECONDS if grace_seconds is None else grace_seconds
    return Edit((endpoint.app,), saved=(_rotated(endpoint, secret or new_secret(), grace_seconds),))


def _rotated(endpoint: Endpoint, secret: str, grace_seconds: int) -> Endpoint:
    """No earlier secret outlasts the grace, so a grace of 0 ends every one that may have leaked."""
    at_ms = now_ms()
    until_ms = at_ms + grace_seconds * 1000
    ends = {endpoint.secret: until_ms}
    ends |= {each.secret: min(each.until_ms, until_ms) for each in endpoint.former_secrets}
    ends.pop(secret, None)
    former = tuple(FormerSecret(secret=s, until_ms=end) for s, end in ends.items() if end > at_ms)
    if len(former) > MAX_FORMER_SECRETS:
        raise Conflict(
            f"{MAX_FORMER_SECRETS} earlier secrets still sign. Wait for one to end, "
            "or end them all with a gracePeriodSeconds of 0."
        )
    return replace(endpoint, secret=secret, former_secrets=former, updated_ms=at_ms)


def _save(config: Config, before: Endpoint | None, endpoint: Endpoint, settings: Settings) -> Edit:
    _check_address(endpoint, settings)
    if endpoint.uid and config.find_endpoint(endpoint.app, endpoint.uid) not in (None, before):
        raise Conflict(f"Another endpoint of this app already has the uid {endpoint.uid!r}.")
    return Edit((endpoint.app, *edits.policy_scope(config, before, endpoint)), saved=(endpoint,))


def _check_address(endpoint: Endpoint, settings: Settings) -> None:
    """A chat endpoint may lack a setting, and then fails when it is sent to."""
    if len(endpoint.url.encode()) > settings.max_url_bytes:
        raise Invalid(f"Use at most {settings.max_url_bytes} bytes.", "body", "url")
    bot_field = "token" if endpoint.token else "channelId" if endpoint.channel_id else None
    if bot_field and endpoint.kind == "webhook":
        raise Invalid("This is for bots. Set kind to slack or discord.", "body", bot_field)
    if bot_field and endpoint.url:
        advice = "Use either a url, or a token and channelId. Set the other to null."
        raise Invalid(advice, "body", bot_field)
    if endpoint.kind == "webhook" and not endpoint.url:
        raise Invalid("Give the URL to deliver to.", "body", "url")
    if endpoint.kind == "discord" and not (endpoint.channel_id or "0").isdigit():
        raise Invalid("Use the Discord channel's id, which is all digits.", "body", "channelId")
