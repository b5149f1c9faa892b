"""Who is calling."""

import hmac
from dataclasses import dataclass

from hookledger_common.entities import Key
from hookledger_common.errors import Unauthenticated
from hookledger_common.runtime import Runtime


@dataclass(frozen=True)
class Caller:
    name: str
    key: Key | None = None
    """None for the operator's token."""


OPERATOR = Caller("operator")


class Access:
    def __init__(self, runtime: Runtime) -> None:
        self._admin_token = runtime.settings.admin_token.get_secret_value().encode()

    async def identify(self, authorization: bytes) -> Caller:
        scheme, _, token = authorization.strip().partition(b" ")
        if scheme.lower() != b"bearer":
            raise Unauthenticated("Send the header `Authorization: Bearer <token>`.")
        if not hmac.compare_digest(token.strip(), self._admin_token):
            raise Unauthenticated("The token is not valid.")
        return OPERATOR
