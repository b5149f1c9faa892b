"""What follows a failed attempt."""

from email.utils import formatdate

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hookledger_common.clock import DAY_MS
from hookledger_common.entities import Policy
from hookledger_common.events import Work
from hookledger_common.policies import BUILT_IN
from hookledger_common.reasons import HINTS, Reason
from hookledger_dispatcher.exchange import Answered, Unreachable
from hookledger_dispatcher.verdicts import INTERRUPTED, attempts_allowed, decide, judge

NOW = 1_800_000_000_000
WORK = Work("app", "ep", "msg", "ping", b"{}", 0)
HOUR = 3600


def answered(status, headers=b""):
    return judge(Answered(status, headers, b""), None, NOW)


def waits(policy, verdict, jitter=0.0):
    """In seconds, when every attempt gets this verdict."""
    work, found = WORK, []
    while handover := decide(work, verdict, policy, now_ms=NOW, jitter=jitter):
        found.append((handover.due_ms - NOW) / 1000)
        work = handover.work
    return found


STANDARD = [5, 300, 1800, 2 * HOUR, 5 * HOUR, 10 * HOUR, 14 * HOUR, 20 * HOUR, 24 * HOUR]


@pytest.mark.parametrize(
    ("policy", "status", "expected"),
    [
        ("standard", 500, STANDARD),
        ("standard", 404, STANDARD),
        ("hourly", 500, [HOUR, 2 * HOUR]),
        ("none", 500, []),
        ("strict", 500, STANDARD),
        ("strict", 408, STANDARD),
        ("strict", 429, STANDARD),
        ("strict", 400, []),
    ],
)
def test_built_in_policies_keep_their_schedules(policy, status, expected):
    assert waits(BUILT_IN[policy], answered(status)) == expected


@pytest.mark.parametrize(
    "reason", ["invalid_url", "blocked_address", "switched_off", "missing_setting"]
)
def test_what_cannot_be_helped_is_not_retried(reason):
    assert waits(BUILT_IN["standard"], judge(Unreachable(Reason(reason), ""), None, NOW)) == []


@pytest.mark.parametrize(
    ("value", "seconds"),
    [
        ("120", 120),
        (formatdate(NOW / 1000 + 90, usegmt=True), 90),
        ("9" * 400, 24 * HOUR),
        ("-5", 1),
        ("nan", 1),
        ("soon", 1),
        ("Mon, 01 Jan 99999999999 00:00:00 GMT", 1),
    ],
    ids=lambda value: str(value)[:30],
)
def test_retry_after_is_honoured_up_to_a_day(value, seconds):
    verdict = answered(503, f"Server: x\r\nRetry-After: {value}\r\n".encode())
    assert waits(Policy(name="p", delays_seconds=(1,)), verdict) == [seconds]


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.integers(0, 10**5), st.integers(0, 10**5), st.floats(-1, 1))
def test_jitter_stays_within_a_fifth_and_after_retry_after(delay, asked, jitter):
    verdict = answered(429, b"retry-after: %d\r\n" % asked)
    (wait,) = waits(Policy(name="p", delays_seconds=(delay,)), verdict, jitter)
    floor = min(asked, DAY_MS / 1000)
    assert max(0.8 * delay, floor) - 0.001 <= wait <= 1.2 * max(delay, floor) + 0.001


def test_interruptions_spend_no_retry_and_the_third_is_final():
    assert waits(BUILT_IN["none"], INTERRUPTED) == [0, 0]
    after = decide(WORK, INTERRUPTED, BUILT_IN["hourly"], now_ms=NOW, jitter=0).work
    assert attempts_allowed(after, BUILT_IN["hourly"]) == 4


def test_every_reason_has_a_hint():
    assert set(HINTS) == set(Reason)
