"""Why a request was refused, in the shape that the API answers with."""

from typing import Any


class Refusal(Exception):
    status = 400
    code = "bad_request"

    def __init__(self, message: str) -> None:
        super().__init__(message)
        self.detail: Any = message

    def body(self) -> dict[str, Any]:
        return {"code": self.code, "detail": self.detail}


class Unauthenticated(Refusal):
    status, code = 401, "authentication_failed"


class Forbidden(Refusal):
    status, code = 403, "insufficient_access"


class NotFound(Refusal):
    status, code = 404, "not_found"


class Conflict(Refusal):
    status, code = 409, "conflict"


class TooLarge(Refusal):
    status, code = 413, "too_large"


class Invalid(Refusal):
    status, code = 422, "validation"

    def __init__(self, message: str, *loc: str | int) -> None:
        super().__init__(f"{'.'.join(map(str, loc))}: {message}")
        self.detail = [{"loc": list(loc), "msg": message, "type": "value_error"}]


class Unavailable(Refusal):
    """Our own machinery is away. The request may be sent again."""

    status, code = 503, "unavailable"
