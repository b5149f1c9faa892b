"""The rules for an endpoint's connections, and for the channels and bundles that they name."""

from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from hookledger_common.clock import now_ms
from hookledger_common.config import Config
from hookledger_common.config_writer import Edit
from hookledger_common.entities import (
    Bundle,
    Channel,
    ChannelErasure,
    Connection,
    Endpoint,
    Layout,
    Source,
)
from hookledger_common.errors import Conflict, Invalid, NotFound
from hookledger_common.ids import new_id

MAX_PER_ENDPOINT = 1000
MAX_SOURCES_PER_APP = 10_000
Link = tuple[Source, str]


def with_channels(config: Config, endpoint: Endpoint, names: Sequence[str] | None) -> Endpoint:
    """Bundles stay connected, and a channel that stays keeps its switch and its layout."""
    if names is None:
        return replace(endpoint, connections=None)
    had = _by_link(endpoint)
    channels = [had.get(("channel", n), Connection(kind="channel", name=n)) for n in names]
    bundles = [each for each in had.values() if each.kind == "bundle"]
    return _admit(config, endpoint, dict.fromkeys(channels + bundles))


def connect(
    config: Config, endpoint: Endpoint, links: Sequence[Link], layout: Layout | None
) -> Edit:
    wanted = _by_link(endpoint)
    for kind, name in links:
        if kind == "bundle" and name not in config.bundles.get(endpoint.app, {}):
            advice = f"No bundle is named {name!r}. Make it with PUT /app/{{app}}/bundle/{name}."
            raise Invalid(advice, "body", "bundles")
        before = wanted.get((kind, name), Connection(kind=kind, name=name))
        wanted[kind, name] = replace(before, enabled=True, layout=layout or before.layout)
    return _save(_admit(config, endpoint, wanted.values()))


def switch(
    config: Config,
    endpoint: Endpoint,
    links: Sequence[Link],
    enabled: bool | None,
    layout: Layout | None,
) -> Edit:
    wanted = _by_link(endpoint)
    for link in links:
        before = _find(wanted, link)
        on = before.enabled if enabled is None else enabled
        wanted[link] = replace(before, enabled=on, layout=layout or before.layout)
    return _save(_admit(config, endpoint, wanted.values()))


def disconnect(config: Config, endpoint: Endpoint, link: Link, *, erase: bool) -> Edit:
    lost = _find(had := _by_link(endpoint), link)
    rest = tuple(each for each in had.values() if each is not lost)
    edit = _save(replace(endpoint, connections=rest))
    if not erase:
        return edit
    kept = {name for each in rest for name in config.channels_of(endpoint.app, each)}
    erasure = ChannelErasure(
        id=new_id("era", now_ms()),
        app=endpoint.app,
        endpoint=endpoint.id,
        channels=config.channels_of(endpoint.app, lost),
        kept=tuple(sorted(kept)),
    )
    return Edit(edit.scopes, saved=(*edit.saved, erasure))


def put_source(config: Config, source: Channel | Bundle) -> Edit:
    peers = (config.bundles if isinstance(source, Bundle) else config.channels).get(source.app, {})
    if source.name not in peers and len(peers) >= MAX_SOURCES_PER_APP:
        raise Conflict(f"This app has reached the limit of {MAX_SOURCES_PER_APP}. Delete one.")
    return Edit((source.app,), saved=(source,))


def delete_source(source: Channel | Bundle) -> Edit:
    return Edit((source.app,), deleted=(source,))


def _by_link(endpoint: Endpoint) -> dict[Link, Connection]:
    return {(each.kind, each.name): each for each in endpoint.connections or ()}


def _find(connections: dict[Link, Connection], link: Link) -> Connection:
    if found := connections.get(link):
        return found
    raise NotFound(f"This endpoint is not connected to the {link[0]} {link[1][:128]!r}.")


def _admit(config: Config, endpoint: Endpoint, connections: Iterable[Connection]) -> Endpoint:
    """Gives the endpoint these, leaving off the newly switched on that pass the app's limit."""
    wanted = list(connections)
    if len(wanted) > MAX_PER_ENDPOINT:
        raise Conflict(f"An endpoint can have at most {MAX_PER_ENDPOINT} connections.")
    if (limit := config.apps[endpoint.app].max_connections) is not None:
        were_on = {link for link, each in _by_link(endpoint).items() if each.enabled}
        new = [i for i, c in enumerate(wanted) if c.enabled and (c.kind, c.name) not in were_on]
        others = (e for e in config.endpoints_of(endpoint.app).values() if e.id != endpoint.id)
        used = sum(c.enabled for other in others for c in other.connections or ())
        used += sum(c.enabled for c in wanted) - len(new)
        for index in new[max(limit - used, 0) :]:
            wanted[index] = replace(wanted[index], enabled=False)
    return replace(endpoint, connections=tuple(wanted))


def _save(endpoint: Endpoint) -> Edit:
    return Edit((endpoint.app,), saved=(replace(endpoint, updated_ms=now_ms()),))
