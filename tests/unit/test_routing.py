"""The routing index against the plain rule."""

import random

import pytest

from hookledger_common.changes import Change
from hookledger_common.config import Config
from hookledger_common.entities import App, Bundle, Channel, Connection, Endpoint
from hookledger_common.ids import new_id
from hookledger_common.routing import Router, scan

TYPES = ["a", "a.", "a.b", "a.b.c", "a..b", "ab", "ab.c", ".a", "b.a"]
PATTERNS = [*TYPES, "*", "a.*", "a.b.*", "a..*", "ab.*"]
CONTEXTS = ["default", "staging"]
# Bundles share these names, which must not make a bundle match a channel of its name.
NAMES = ["p", "q", "r", "s"]


def fold(config, app, **entities):
    config.fold(Change(new_id("chg", 0), "test", config.offset, (app,), **entities), config.offset)


def some(rng, items, least=0):
    return tuple(rng.sample(items, rng.randint(least, min(3, len(items)))))


def any_endpoint(rng, app):
    links = some(rng, [(kind, name) for kind in ("channel", "bundle") for name in NAMES])
    connections = tuple(Connection(kind=k, name=n, enabled=rng.random() < 0.7) for k, n in links)
    return Endpoint(
        id=f"{app}-{rng.randrange(80)}",
        app=app,
        secret="",
        updated_ms=0,
        disabled=rng.random() < 0.2,
        event_types=some(rng, PATTERNS) or None,
        contexts=some(rng, CONTEXTS, 1),
        connections=rng.choice([None, connections, connections]),
    )


def change_something(rng, config, app):
    existing = [*config.endpoints_of(app).values(), *config.bundles.get(app, {}).values()]
    roll = rng.random()
    if roll < 0.7:
        fold(config, app, saved=(any_endpoint(rng, app),))
    elif roll < 0.85:
        bundle = Bundle(app=app, name=rng.choice(NAMES), channels=some(rng, NAMES))
        fold(config, app, saved=(bundle,))
    else:
        gone = rng.choice([*existing, Channel(app=app, name=rng.choice(NAMES))])
        fold(config, app, deleted=(gone,))


@pytest.mark.parametrize("seed", range(4))
def test_index_agrees_with_the_rule_through_changes_and_evictions(seed):
    rng, config, apps = random.Random(seed), Config(), ["x", "y", "z"]
    router = Router(config, max_weight=150)
    for app in apps:
        fold(config, app, saved=(App(id=app, name=app, updated_ms=0),))
    matched = switched_off = 0
    for _ in range(400):
        change_something(rng, config, rng.choice(apps))
        for app in apps:
            message = rng.choice(TYPES), rng.choice(CONTEXTS), some(rng, NAMES)
            on, off = scan(config, config.endpoints_of(app).values(), *message)
            assert router.route(app, *message) == (on, off)
            assert router.weight <= 150
            matched, switched_off = matched + len(on), switched_off + len(off)
    assert min(matched, switched_off) > 100
