"""Which endpoints get a message."""

from collections.abc import Sequence

from hookledger_common.config import Config
from hookledger_common.entities import Endpoint


def route(
    config: Config, app_id: str, event_type: str, context: str, channels: Sequence[str]
) -> tuple[str, ...]:
    return tuple(
        [
            endpoint.id
            for endpoint in config.endpoints_of(app_id).values()
            if _wants(endpoint, event_type, context, channels)
        ]
    )


def _wants(endpoint: Endpoint, event_type: str, context: str, channels: Sequence[str]) -> bool:
    return (
        not endpoint.disabled
        and context in endpoint.contexts
        and (endpoint.connections is None or any(c.name in channels for c in endpoint.connections))
        and (not endpoint.event_types or any(_matches(p, event_type) for p in endpoint.event_types))
    )


def _matches(pattern: str, event_type: str) -> bool:
    return event_type.startswith(pattern[:-1]) if pattern[-1] == "*" else pattern == event_type
