"""Judges an attempt, and decides what becomes of its delivery. It does no input or output."""

import re
from dataclasses import dataclass
from email.utils import mktime_tz, parsedate_tz

from msgspec.structs import replace

from hookledger_common.clock import DAY_MS
from hookledger_common.entities import Policy
from hookledger_common.events import Handover, Trigger, Work
from hookledger_common.policies import retry_delay_ms
from hookledger_common.reasons import Reason
from hookledger_dispatcher.exchange import Answered, Exchange, Unreachable

MAX_INTERRUPTIONS = 3

_BY_STATUS = {
    401: Reason.NOT_AUTHORISED,
    403: Reason.NOT_AUTHORISED,
    404: Reason.NOT_FOUND,
    410: Reason.NOT_FOUND,
    413: Reason.TOO_LARGE,
    429: Reason.RATE_LIMITED,
}
_BY_CLASS = {2: Reason.UNEXPECTED_STATUS, 3: Reason.REDIRECTED, 5: Reason.SERVER_ERROR}
_FINAL = frozenset(
    {
        Reason.INVALID_URL,
        Reason.BLOCKED_ADDRESS,
        Reason.SWITCHED_OFF,
        Reason.MISSING_SETTING,
        Reason.EXPIRED,
    }
)


@dataclass(slots=True)
class Verdict:
    """What an attempt came to. No `reason` means success."""

    reason: Reason | None = None
    error: str | None = None
    answer: Answered | None = None
    retry_after_ms: int = 0
    stale: bool = False
    final: bool = False
    """No policy may try this again."""
    hold_ms: int = 0
    """For this long the receiver wants no request at all."""


INTERRUPTED = Verdict(Reason.INTERRUPTED, "Sending stopped midway, before an answer was recorded.")


def judge(exchange: Exchange, expected: tuple[int, ...] | None, now_ms: int) -> Verdict:
    if isinstance(exchange, Answered):
        status = exchange.status
        if status in expected if expected else 200 <= status < 300:
            return Verdict(None, None, exchange)
        reason = _BY_STATUS.get(status) or _BY_CLASS.get(status // 100, Reason.REJECTED)
        retry_after_ms = header_wait_ms(exchange.headers, b"retry-after", now_ms)
        return Verdict(reason, f"The receiver answered {status}.", exchange, retry_after_ms)
    if isinstance(exchange, Unreachable):
        return Verdict(exchange.reason, exchange.error)
    error = "The receiver had closed the connection that was kept open to it."
    return Verdict(Reason.CONNECTION_FAILED, error, stale=True)


def decide(
    work: Work, verdict: Verdict, policy: Policy, *, now_ms: int, jitter: float
) -> Handover | None:
    """The next attempt after a failed one, if there is to be any."""
    after = replace(work, attempts=work.attempts + 1, fresh_connection=verdict.stale)
    if verdict.stale:
        return Handover(now_ms, after)
    if verdict.reason is Reason.INTERRUPTED:
        after = replace(after, interruptions=work.interruptions + 1)
        return Handover(now_ms, after) if after.interruptions < MAX_INTERRUPTIONS else None
    if work.test or verdict.final or verdict.reason in _FINAL:
        return None
    delay_ms = retry_delay_ms(
        policy,
        work.failures + 1,
        status_code=verdict.answer.status if verdict.answer else 0,
        retry_after_ms=verdict.retry_after_ms,
        jitter=jitter,
    )
    if delay_ms is None:
        return None
    after = replace(after, failures=work.failures + 1, trigger=Trigger.POLICY)
    return Handover(now_ms + delay_ms, after)


def attempts_allowed(work: Work, policy: Policy) -> int:
    """Those made before this work, and those that the policy still allows."""
    retries = 0 if work.test else max(0, len(policy.delays_seconds) - work.failures)
    return work.attempts + 1 + retries


def header_wait_ms(headers: bytes, name: bytes, now_ms: int = 0) -> int:
    """The wait that a header asks for, in seconds or as a date. 0 if it is absent or garbled."""
    found = re.search(rb"^%b:([^\r\n]*)" % name, headers, re.IGNORECASE | re.MULTILINE)
    text = found[1].decode("latin-1").strip() if found else ""
    try:
        date = parsedate_tz(text)
        return wait_ms((mktime_tz(date) * 1000 - now_ms) / 1000 if date else float(text))
    except (ValueError, OverflowError):
        return 0


def wait_ms(seconds: float) -> int:
    return round(min(max(seconds * 1000, 0), DAY_MS))
