"""Which history is gone. Reads, the projection and the sweeper all ask here. It reads nothing."""

from collections import defaultdict

from hookledger_common.config import Config
from hookledger_common.entities import ChannelErasure
from hookledger_common.events import Work
from hookledger_common.history.rows import PENDING
from hookledger_common.ids import time_of
from hookledger_common.mongo import Document
from hookledger_common.reasons import Reason
from hookledger_common.retention import REPLAYABLE_MS, Retention
from hookledger_common.settings import Settings


def accepted_at(row: Document) -> int:
    """For a message, a delivery or an attempt."""
    return time_of(row.get("delivery") or row["_id"])


class Forgetting:
    """`labels` is a row, or the labels that a series of rows shares."""

    def __init__(self, config: Config, settings: Settings) -> None:
        self.kept_ms = Retention(settings).kept_ms
        self._config = config
        self._by_endpoint: defaultdict[str, list[ChannelErasure]] = defaultdict(list)
        self._indexed = 0

    def is_deleted(self, labels: Document) -> bool:
        return labels.get("endpoint") in self._config.erased or labels["app"] in self._config.erased

    def is_erased(self, labels: Document, accepted_ms: int) -> bool:
        if self.is_deleted(labels):
            return True
        if not (self._config.channel_erasures and "channels" in labels):
            return False
        return any(
            accepted_ms < time_of(erasure.id)
            and not set(erasure.channels).isdisjoint(labels["channels"])
            and set(erasure.kept).isdisjoint(labels["channels"])
            for erasure in self.erasures_of(labels.get("endpoint", ""))
        )

    def has_erased(self, row: Document) -> bool:
        # Only a row with channels needs its time, and this is asked for every row written.
        return self.is_erased(row, accepted_at(row) if "channels" in row else 0)

    def has_erased_work(self, work: Work) -> bool:
        """Such work is not sent, since it would leave no record."""
        if not (work.channels and self._config.channel_erasures):
            return False
        labels = {"app": work.app, "endpoint": work.endpoint, "channels": work.channels}
        return self.is_erased(labels, time_of(work.message))

    def is_swept(self, row: Document, at_ms: int) -> bool:
        """Whether the sweeper has a claim on the row, so that two copies of it may differ."""
        return (
            self.has_erased(row)
            or accepted_at(row) < self.cutoffs(at_ms)[1]
            or row.get("payloadUntil", at_ms) < at_ms
        )

    def is_outlived(self, delivery: Document, accepted_ms: int, at_ms: int) -> bool:
        for_expired, for_others = self.cutoffs(at_ms)
        cutoff = for_expired if delivery.get("reason") == Reason.EXPIRED else for_others
        return accepted_ms < cutoff and delivery["status"] != PENDING

    def cutoffs(self, at_ms: int) -> tuple[int, int]:
        """The oldest acceptance that is kept: of an expired delivery, and of anything else."""
        return at_ms - self.kept_ms - REPLAYABLE_MS, at_ms - self.kept_ms

    def erasures_of(self, endpoint: str) -> list[ChannelErasure]:
        for erasure in self._config.channel_erasures[self._indexed :]:
            self._by_endpoint[erasure.endpoint].append(erasure)
            self._indexed += 1
        return self._by_endpoint.get(endpoint, [])
