"""Finds the waiting deliveries whose connection is switched off, among an endpoint's others.

A row's channels are inside its work, so the endpoint's rows are read through, a page at a turn.
"""

import msgspec

from hookledger_common.events import Handover, Work
from hookledger_common.history.forgetting import Forgetting
from hookledger_common.runtime import Runtime

_PAGE = 256


class Sweeps:
    def __init__(self, runtime: Runtime, partition: int) -> None:
        self._config = runtime.config
        self._forgetting = Forgetting(runtime.config, runtime.settings)
        self._rows = runtime.mongo.collections["waiting"]
        self._partition = partition
        self._after: dict[str, tuple[int, str]] = {}
        """For each endpoint in turn: the due time and id of the last row looked at."""

    def start(self, endpoint_id: str, due_ms: int = 0) -> None:
        """Has the rows due from then on looked at, if any connection is off or erased."""
        endpoint = self._config.endpoints.get(endpoint_id)
        if endpoint and not endpoint.disabled:
            connections = endpoint.connections or ()
            erased = self._forgetting.erasures_of(endpoint_id)
            if erased or not all(connection.enabled for connection in connections):
                place = (due_ms, "")
                self._after[endpoint_id] = min(place, self._after.get(endpoint_id, place))

    def note(self, handover: Handover) -> None:
        """An attempt that was running at the switch hands its row over after the sweep."""
        if self._is_off(handover.work):
            self.start(handover.work.endpoint, handover.due_ms)

    def stop(self, endpoint: str) -> None:
        del self._after[endpoint]

    def next_endpoint(self) -> str | None:
        if endpoint := next(iter(self._after), None):
            self._after[endpoint] = self._after.pop(endpoint)
        return endpoint

    async def step(self, endpoint: str) -> list[tuple[str, int, Work]]:
        """The next page's switched-off rows, as delivery, ticket and work."""
        due_ms, last = self._after.pop(endpoint)
        own = {"partition": self._partition, "endpoint": endpoint}
        later = [own | {"due": due_ms, "_id": {"$gt": last}}, own | {"due": {"$gt": due_ms}}]
        found = self._rows.find({"$or": later}, sort=[("due", 1), ("_id", 1)], limit=_PAGE)
        rows = await found.to_list(None)
        if len(rows) == _PAGE:
            # A change that came during the read has started the sweep again, and that stands.
            self._after.setdefault(endpoint, (rows[-1]["due"], rows[-1]["_id"]))
        works = ((row, msgspec.msgpack.decode(row["work"], type=Work)) for row in rows)
        return [(row["_id"], row["ticket"], work) for row, work in works if self._is_off(work)]

    def _is_off(self, work: Work) -> bool:
        if self._forgetting.has_erased_work(work):
            return True
        endpoint = self._config.endpoints.get(work.endpoint)
        if endpoint is None or work.test:
            return False
        return self._config.is_switched_off(endpoint, work.channels)
