"""Takes an endpoint's secrets out of what its receiver answered, before that is recorded."""

import json
from collections.abc import Iterator
from urllib.parse import quote

from hookledger_common.entities import Endpoint
from hookledger_common.names import is_sensitive_header
from hookledger_common.urls import MASK, url_secrets
from hookledger_dispatcher.exchange import Answered
from hookledger_dispatcher.response import KEPT_BYTES
from hookledger_dispatcher.verdicts import Verdict

MIN_LENGTH = 6
"""Shorter values, such as the `1` of `?v=1`, turn up in a response by chance."""
_MAX_SEARCHED = 64 * KEPT_BYTES
"""Past this the text is masked whole: a URL with hundreds of values must not stall the process."""
_MASK = MASK.encode()


class Scrubber:
    def __init__(self, *revisions: Endpoint) -> None:
        secrets = {s for revision in revisions for s in _secrets(revision) if len(s) >= MIN_LENGTH}
        forms = {form.encode() for secret in secrets for form in _forms(secret)}
        # Longest first, so that none leaves a remnant of one that contains it.
        self._forms = sorted(forms, key=len, reverse=True)

    def scrub(self, verdict: Verdict) -> None:
        if not (answer := verdict.answer):
            return
        headers, body = self._clean(answer.headers), self._clean(answer.body)
        if headers is not answer.headers or body is not answer.body:
            verdict.answer = Answered(answer.status, headers, body)
            # A chat provider's error token is quoted from the body.
            verdict.error = verdict.error and self._clean(verdict.error.encode()).decode()

    def _clean(self, text: bytes) -> bytes:
        """The same object if it holds no secret."""
        if len(text) < MIN_LENGTH:
            return text
        if len(text) * len(self._forms) > _MAX_SEARCHED:
            return _MASK
        was_cut = len(text) >= KEPT_BYTES
        for form in self._forms:
            text = text.replace(form, _MASK)
        return self._clean_end(text) if was_cut else text

    def _clean_end(self, text: bytes) -> bytes:
        """The cut may have fallen inside a secret."""
        last = text[-MIN_LENGTH:]
        for form in self._forms:
            end = len(form)
            while (start := form.rfind(last, 0, end)) >= 0:
                if text.endswith(form[: start + MIN_LENGTH]):
                    return text[: -start - MIN_LENGTH] + _MASK
                end = start + MIN_LENGTH - 1
        return text


def _secrets(endpoint: Endpoint) -> Iterator[str]:
    yield from url_secrets(endpoint.url, chat=endpoint.kind != "webhook")
    yield endpoint.token or ""
    for secret in (endpoint.secret, *(former.secret for former in endpoint.former_secrets)):
        yield secret.removeprefix("whsec_").rstrip("=")
    for name, value in endpoint.headers.items():
        if is_sensitive_header(name):
            # The second is what follows a scheme, such as `Bearer`.
            yield from (value, value.rpartition(" ")[2])


def _forms(secret: str) -> tuple[str, ...]:
    """As it is, in a URL, and in JSON with and without escaped slashes."""
    in_json = json.dumps(secret)[1:-1]
    return secret, quote(secret, safe=""), in_json, in_json.replace("/", "\\/")
