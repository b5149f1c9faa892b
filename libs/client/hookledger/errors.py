"""The API's refusals, as an exception."""

from typing import Any, Self

import httpx


class HookledgerError(Exception):
    """The server answered, and not with success. Failures to reach it stay `httpx` errors.

    `detail` is text, except for a 422, where it is a list of `{loc, msg, type}`.
    """

    def __init__(self, status: int, code: str, detail: Any) -> None:
        super().__init__(status, code, detail)
        self.status = status
        self.code = code
        self.detail = detail

    def __str__(self) -> str:
        return f"{self.status} {self.code}: {self.detail}"

    @classmethod
    def from_response(cls, response: httpx.Response) -> Self:
        try:
            body = response.json()
            return cls(response.status_code, body["code"], body["detail"])
        except (ValueError, KeyError, TypeError):
            # A proxy in front of the API answers in a format of its own.
            return cls(response.status_code, "unexpected_response", response.text)
