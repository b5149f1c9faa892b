"""The rules for making and revoking keys."""

import hmac
from collections.abc import Iterable

from hookledger_common.api.access import TOKEN_PREFIX, token_digest
from hookledger_common.clock import now_ms
from hookledger_common.config import Config
from hookledger_common.config_writer import Edit
from hookledger_common.entities import OPERATOR, Key, Role
from hookledger_common.errors import Conflict, Invalid
from hookledger_common.ids import new_id
from hookledger_common.settings import Settings

# Keys are decided on no other key, but a change needs a scope so that it is folded only once.
_SCOPE = "keys"


def token_of(key_id: str, settings: Settings) -> str:
    """Derived, so that a repeated request can be given the same token though none is stored."""
    secret = settings.encryption_key.get_secret_value().encode()
    return TOKEN_PREFIX + hmac.digest(secret, b"token " + key_id.encode(), "sha256")[:24].hex()


def create_key(
    config: Config,
    settings: Settings,
    *,
    role: Role,
    name: str,
    apps: Iterable[str],
    lasts_s: int | None,
    read_only: bool = False,
) -> Edit:
    at_ms = now_ms()
    key_id = new_id("key", at_ms)
    key = Key(
        id=key_id,
        role=role,
        name=name,
        digest=token_digest(token_of(key_id, settings).encode()),
        apps=tuple(dict.fromkeys(config.app(ref).id for ref in apps)),
        expires_ms=lasts_s and at_ms + lasts_s * 1000,
        read_only=read_only,
    )
    if bool(key.apps) != (role in ("publisher", "portal")):
        advice = "List a publisher's apps. Operator and reader keys see every app, and take none."
        raise Invalid(advice, "body", "apps")
    if OPERATOR.id in key.apps:
        raise Conflict("The operator app's alerts concern every app, so it has no keys of its own.")
    return Edit((_SCOPE,), saved=(key,))


def revoke(keys: Iterable[Key]) -> Edit:
    return Edit((_SCOPE,), deleted=tuple(keys))
