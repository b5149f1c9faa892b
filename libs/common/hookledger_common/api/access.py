"""Who is calling, and whether they may."""

import hashlib
import hmac
import re
import time
from dataclasses import dataclass

from hookledger_common.api.permissions import permits
from hookledger_common.clock import now_ms
from hookledger_common.entities import Key
from hookledger_common.errors import Forbidden, NotFound, Unauthenticated
from hookledger_common.runtime import Runtime

TOKEN_PREFIX = "hl_"
REVOCATION_S = 0.25
"""Publishers are checked against a config this old at most, which spares each a round trip. A
revocation is answered only after this long, so that it then holds on every replica."""

_APP = re.compile(r"/app/([^/]+)")


@dataclass(frozen=True)
class Caller:
    name: str
    key: Key | None = None
    """None for the operator's token."""

    @property
    def only_app(self) -> str | None:
        """The one app that this caller may know of, if it is held to one."""
        return self.key.apps[0] if self.key and self.key.role == "portal" else None


OPERATOR = Caller("operator")


def token_digest(token: bytes) -> bytes:
    return hashlib.sha256(token).digest()


class Access:
    def __init__(self, runtime: Runtime) -> None:
        self._admin_token = runtime.settings.admin_token.get_secret_value().encode()
        self._feed = runtime.feed
        self._config = runtime.config
        self._fresh_until = 0.0

    async def identify(self, authorization: bytes) -> Caller:
        scheme, _, token = authorization.strip().partition(b" ")
        if scheme.lower() != b"bearer":
            raise Unauthenticated("Send the header `Authorization: Bearer <token>`.")
        if hmac.compare_digest(token := token.strip(), self._admin_token):
            return OPERATOR
        key = await self._key(token) if token.startswith(TOKEN_PREFIX.encode()) else None
        if key is None:
            raise Unauthenticated("The token is not valid. It may have been revoked.")
        if key.expires_ms and key.expires_ms <= now_ms():
            raise Unauthenticated("The token has expired.")
        return Caller(f"{key.name} ({key.id})", key)

    async def authorise(self, key: Key, method: str, route: str) -> str:
        """The route to serve. It names the app by id, so that a uid cannot move after the check."""
        if not permits(key, method, route):
            kind = f"read-only {key.role}" if key.read_only else key.role
            raise Forbidden(f"A {kind} key may not do this.")
        if not (key.apps and (named := _APP.match(route))):
            return route
        app = self._config.find_app(named[1])
        if not (app and app.id in key.apps):
            await self._catch_up()
            app = self._config.find_app(named[1])
        if not (app and app.id in key.apps):
            # The same whether or not the app exists, so that one customer cannot learn of another.
            raise NotFound(f"This key has no app with the id or uid {named[1][:256]!r}.")
        return f"/app/{app.id}{route[named.end() :]}"

    async def _key(self, token: bytes) -> Key | None:
        digest = token_digest(token)
        key = self._config.keys.get(digest)
        if key and key.role == "publisher" and time.monotonic() < self._fresh_until:
            return key
        await self._catch_up()
        return self._config.keys.get(digest)

    async def _catch_up(self) -> None:
        began = time.monotonic()
        await self._feed.catch_up()
        self._fresh_until = max(self._fresh_until, began + REVOCATION_S)
