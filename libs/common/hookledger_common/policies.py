"""When to try again."""

from hookledger_common.clock import DAY_MS
from hookledger_common.entities import Policy

MAX_RETRIES = 10
JITTER = 0.2
_HOUR = 3600
_STANDARD = (5, 300, 1800, *(hours * _HOUR for hours in (2, 5, 10, 14, 20, 24)))

BUILT_IN = {
    policy.name: policy
    for policy in (
        Policy(name="standard", delays_seconds=_STANDARD),
        Policy(name="strict", delays_seconds=_STANDARD, retry_client_errors=False),
        Policy(name="hourly", delays_seconds=(_HOUR, 2 * _HOUR)),
        Policy(name="none", delays_seconds=()),
    )
}
DEFAULT = BUILT_IN["standard"]


def retry_delay_ms(
    policy: Policy, failures: int, *, status_code: int, retry_after_ms: int, jitter: float
) -> int | None:
    """The wait after the failure numbered `failures`, or None if that one is final.

    `jitter` lies in [-1, 1].
    """
    client_error = 400 <= status_code < 500 and status_code not in (408, 429)
    if failures > len(policy.delays_seconds) or (client_error and not policy.retry_client_errors):
        return None
    planned = policy.delays_seconds[failures - 1] * 1000 * (1 + JITTER * jitter)
    # Spread upwards from Retry-After too, or all who were told the same would return together.
    asked = min(retry_after_ms * (1 + JITTER * abs(jitter)), DAY_MS)
    return round(max(planned, asked))
