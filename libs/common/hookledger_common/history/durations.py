"""How long an attempt took, as one of so few steps that they fit a series' spare bits."""

from hookledger_common.history.series import SPARE_BITS

UNTIMED = 2**SPARE_BITS - 1
"""The step of an attempt that neither got an answer nor waited for one in vain."""


def step_of(duration_ms: int) -> int:
    """Each millisecond up to 31 is a step, and from there each doubling has eight."""
    if duration_ms < 32:
        return max(duration_ms, 0)
    shift = duration_ms.bit_length() - 4
    return min(8 * shift + 8 + (duration_ms >> shift), UNTIMED - 1)


def longest_in(step: int) -> int:
    return step if step < 32 else ((step % 8 + 9) << (step // 8 - 2)) - 1
