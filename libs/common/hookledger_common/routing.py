"""Which endpoints get a message."""

from collections import OrderedDict, defaultdict
from collections.abc import Iterable, Sequence

from hookledger_common.config import Config
from hookledger_common.entities import Connection, Endpoint

Routed = tuple[tuple[str, ...], tuple[str, ...]]
"""The endpoints that get the message, and those that would if they were switched on."""

_SCAN_UP_TO = 3
_MAX_WEIGHT = 250_000
_EMPTY_WEIGHT = 10


def takes_type(endpoint: Endpoint, event_type: str) -> bool:
    return not endpoint.event_types or any(
        event_type.startswith(pattern[:-1]) if pattern[-1] == "*" else pattern == event_type
        for pattern in endpoint.event_types
    )


def scan(
    config: Config,
    endpoints: Iterable[Endpoint],
    event_type: str,
    context: str,
    channels: Sequence[str],
) -> Routed:
    """The rule itself, which `Router` only makes faster."""
    on: tuple[str, ...] = ()
    off: tuple[str, ...] = ()
    for endpoint in endpoints:
        if context not in endpoint.contexts or not takes_type(endpoint, event_type):
            continue
        if endpoint.connections is None:
            connected = True
        elif covering := config.connections_for(endpoint, channels):
            connected = any(each.enabled for each in covering)
        else:
            continue
        if connected and not endpoint.disabled:
            on += (endpoint.id,)
        else:
            off += (endpoint.id,)
    return on, off


class Router:
    """Indexes an app when it is first published to after a change, unless a scan is quicker.

    An index weighs one for each endpoint and name in it. Past `max_weight` in all, the indexes
    that were used longest ago are dropped.
    """

    def __init__(self, config: Config, max_weight: int = _MAX_WEIGHT) -> None:
        self.weight = 0
        self._config = config
        self._max_weight = max_weight
        self._indexes: OrderedDict[str, _Index] = OrderedDict()

    def route(self, app_id: str, event_type: str, context: str, channels: Sequence[str]) -> Routed:
        endpoints = self._config.endpoints_of(app_id)
        if len(endpoints) <= _SCAN_UP_TO and not any(map(_has_long_lists, endpoints.values())):
            return scan(self._config, endpoints.values(), event_type, context, channels)
        index = self._indexes.get(app_id)
        if index is None or index.revision != self._config.revision(app_id):
            index = self._build(app_id)
        self._indexes.move_to_end(app_id)
        return index.route(event_type, context, channels)

    def _build(self, app_id: str) -> "_Index":
        if stale := self._indexes.pop(app_id, None):
            self.weight -= stale.weight
        index = _Index(self._config, app_id)
        self.weight += index.weight
        while self.weight > self._max_weight and self._indexes:
            self.weight -= self._indexes.popitem(last=False)[1].weight
        self._indexes[app_id] = index
        return index


def _has_long_lists(endpoint: Endpoint) -> bool:
    return bool(endpoint.connections) or len(endpoint.event_types or ()) > _SCAN_UP_TO


class _Index:
    """A set of an app's endpoints is an integer, with one bit for each."""

    def __init__(self, config: Config, app_id: str) -> None:
        endpoints = config.endpoints_of(app_id)
        self.revision = config.revision(app_id)
        self._ids = tuple(endpoints)
        self._patterns: defaultdict[str, int] = defaultdict(int)
        self._contexts: defaultdict[str, int] = defaultdict(int)
        self._connected: defaultdict[str, int] = defaultdict(int)
        self._switched_on: defaultdict[str, int] = defaultdict(int)
        self._every_channel = self._disabled = 0
        by_connection: defaultdict[Connection, int] = defaultdict(int)
        for number, endpoint in enumerate(endpoints.values()):
            self._add(endpoint, bit := 1 << number)
            for connection in endpoint.connections or ():
                by_connection[connection] |= bit
        for connection, members in by_connection.items():
            for channel in config.channels_of(app_id, connection):
                self._connected[channel] |= members
                self._switched_on[channel] |= members if connection.enabled else 0
        parts = (self._ids, self._patterns, self._contexts, self._connected, self._switched_on)
        self.weight = _EMPTY_WEIGHT + sum(map(len, parts))

    def _add(self, endpoint: Endpoint, bit: int) -> None:
        for pattern in endpoint.event_types or ("*",):
            self._patterns[pattern] |= bit
        for context in endpoint.contexts:
            self._contexts[context] |= bit
        if endpoint.connections is None:
            self._every_channel |= bit
        if endpoint.disabled:
            self._disabled |= bit

    def route(self, event_type: str, context: str, channels: Sequence[str]) -> Routed:
        patterns = self._patterns
        matching = patterns.get("*", 0) | patterns.get(event_type, 0)
        end = 0
        while end := event_type.find(".", end) + 1:
            matching |= patterns.get(event_type[:end] + "*", 0)
        connected = switched_on = self._every_channel
        for channel in channels:
            connected |= self._connected.get(channel, 0)
            switched_on |= self._switched_on.get(channel, 0)
        matching &= connected & self._contexts.get(context, 0)
        on = matching & switched_on & ~self._disabled
        return self._members(on), self._members(matching ^ on)

    def _members(self, bits: int) -> tuple[str, ...]:
        members = []
        while bits:
            number = bits.bit_length() - 1
            members.append(self._ids[number])
            bits ^= 1 << number
        return tuple(members[::-1])
