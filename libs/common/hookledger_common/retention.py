"""How long a delivery may wait, and how long it is kept."""

from hookledger_common.clock import DAY_MS
from hookledger_common.events import Trigger, Work
from hookledger_common.ids import time_of
from hookledger_common.settings import Settings

REPLAYABLE_MS = 2 * DAY_MS
"""How much longer a delivery stays if it failed because its retention ran out."""


class Retention:
    def __init__(self, settings: Settings) -> None:
        self.kept_ms = round(settings.retention_days * DAY_MS)
        self.warning_ms = min(3 * DAY_MS, self.kept_ms // 2)
        """How long before a delivery expires the operator hears of it."""

    def has_expired(self, work: Work, at_ms: int) -> bool:
        grace_ms = REPLAYABLE_MS if work.trigger is Trigger.MANUAL else 0
        return at_ms > time_of(work.message) + self.kept_ms + grace_ms
