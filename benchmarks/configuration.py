"""What a large configuration costs, in one process: `python -m benchmarks.configuration`."""

import time
import timeit
import tracemalloc
from collections.abc import Iterable, Iterator
from functools import partial

from hookledger_common.changes import Change, Seal
from hookledger_common.config import Config
from hookledger_common.entities import OPERATOR, App, Connection, Endpoint
from hookledger_common.ids import new_id
from hookledger_common.routing import Router, scan
from hookledger_common.signing import new_secret

_SEAL = Seal("a key that is only ever used in benchmarks")


def _entities(apps: int, endpoints: int) -> Iterator[App | Endpoint]:
    for number in range(apps):
        yield (app := App(id=new_id("app", 1), name="Acme", uid=f"customer-{number}", updated_ms=1))
        for each in range(endpoints):
            yield Endpoint(
                id=new_id("ep", 1),
                app=app.id,
                secret=new_secret(),
                updated_ms=1,
                url=f"https://customer-{number}.example/hooks",
                event_types=("order.*",) if endpoints > 1 else None,
                connections=(Connection(kind="channel", name=f"c{each}"),)
                if endpoints > 1
                else None,
            )


def _records(apps: int, endpoints: int) -> Iterator[bytes]:
    for offset, entity in enumerate(_entities(apps, endpoints)):
        app = entity.id if isinstance(entity, App) else entity.app
        scopes = (app, f"uid:{entity.uid}") if entity.uid else (app,)
        yield _SEAL.close(Change(new_id("chg", 1), "operator", offset, scopes, (entity,)))


def _fold(records: Iterable[bytes]) -> Config:
    config = Config()
    for offset, record in enumerate(records):
        config.fold(_SEAL.open(record), offset)
    return config


def _report_fold() -> None:
    records = list(_records(100_000, 1))
    started = time.process_time()
    _fold(records)
    seconds = time.process_time() - started
    tracemalloc.start()
    config = _fold(records)
    size, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    print(f"fold {len(config.apps):,} apps: {seconds:.2f} s of CPU, {size / 1e6:.0f} MB")


def _report_match(endpoints: int) -> None:
    config = _fold(_records(1, endpoints))
    (app,) = config.apps.keys() - {OPERATOR.id}
    message = "order.paid", "default", ("c0",)
    for name, call, number in (
        ("route", partial(Router(config).route, app, *message), 2000),
        ("scan", partial(scan, config, config.endpoints.values(), *message), 20),
        ("route after a change", lambda: Router(config).route(app, *message), 20),
    ):
        seconds = min(timeit.repeat(call, timer=time.process_time, number=number)) / number
        print(f"{name}, 1 match in {endpoints}: {seconds * 1e6:.1f} µs")


if __name__ == "__main__":
    _report_match(1)
    _report_match(1000)
    _report_fold()
