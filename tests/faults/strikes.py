"""The faults. Each strikes, lasts a while, and puts right only what an operator would."""

import asyncio
import errno
import time
from contextlib import closing, suppress
from dataclasses import dataclass, field
from functools import partial
from signal import SIGCONT, SIGKILL, SIGSTOP, SIGTERM

from pymongo import MongoClient

from tests.support.cluster import SERVICES
from tests.support.waiting import eventually

SERVERS = ("kafka", "mongo")
EVERYTHING = (*SERVICES, *SERVERS)


@dataclass
class Strike:
    name: str
    hit: tuple[str, ...] = ()
    hard: bool = False
    """Whether what was hit had no chance to put its affairs in order."""
    began: float = field(default_factory=time.time)
    landed: float = 0
    """By when the fault had taken effect."""
    ended: float = 0
    in_flight: int = 0

    def land(self, *hit, hard):
        self.hit, self.hard, self.landed = hit, hard, time.time()


async def stop(number, names, cluster, strike):
    replicas = [replica for replica in cluster.replicas if replica.name in names]
    servers = [getattr(cluster.servers, name) for name in SERVERS if name in names]
    stopping = [asyncio.create_task(replica.stop(number)) for replica in replicas]
    # A machine that shuts down stops the services before their servers. One that dies does not.
    if number == SIGTERM:
        assert await asyncio.gather(*stopping) == [0] * len(replicas), "a clean stop failed"
    await asyncio.gather(*stopping, *(asyncio.to_thread(s.stop, number) for s in servers))
    strike.land(*names, hard=number == SIGKILL)
    for replica in replicas:
        replica.start()
    await asyncio.gather(*(asyncio.to_thread(server.start) for server in servers))


async def freeze_service(name, cluster, strike):
    """Until another replica has taken its partitions, and has had time to work on them."""
    frozen = cluster[name]
    frozen.process.send_signal(SIGSTOP)
    strike.land(name, hard=True)
    try:
        successor = cluster.add(name)
        await successor.healthy()
        await asyncio.sleep(1.5)
    finally:
        frozen.process.send_signal(SIGCONT)
    await eventually(lambda: _shares(frozen, successor), 60)
    await cluster.remove(successor)


async def freeze_server(name, cluster, strike):
    """For longer than a session, and than the API's patience."""
    server = getattr(cluster.servers, name)
    server.send_signal(SIGSTOP)
    strike.land(name, hard=True)
    try:
        await asyncio.sleep(4)
    finally:
        server.send_signal(SIGCONT)


async def join_and_leave(name, cluster, strike):
    strike.land(name, hard=False)
    second = cluster.add(name)
    await eventually(lambda: _shares(cluster[name], second), 60)
    await asyncio.sleep(1)
    await cluster.remove(second)


async def drop_mongodb(cluster, strike):
    with closing(MongoClient(cluster.servers.mongo_url)) as client:
        await asyncio.to_thread(client.drop_database, cluster.prefix)
    strike.land("rows", hard=False)
    # Each service looks for its mark once a second. Until then it would still call itself healthy.
    await asyncio.sleep(1.5)


async def fill_disk(cluster, strike):
    """Only for servers whose data is on a small file system of its own."""
    servers, ballast = cluster.servers, cluster.servers.data_dir / "ballast"
    try:
        await asyncio.to_thread(_fill, ballast)
        with suppress(AssertionError):
            await eventually(lambda: not servers.kafka.running, 8)
    finally:
        ballast.unlink()
    strike.land(*SERVERS, hard=True)
    for server in (servers.kafka, servers.mongo):
        await asyncio.to_thread(server.restart, SIGKILL)


def _fill(path):
    with path.open("wb", buffering=0) as file:
        try:
            for _ in range(1024):
                file.write(bytes(2**20))
        except OSError as error:
            if error.errno == errno.ENOSPC:
                return
            raise
    raise AssertionError("this file system is not a small one")


async def _shares(*replicas):
    """Whether each owns a partition, and none has two owners."""
    owned = [await replica.partitions() for replica in replicas]
    return all(owned) and not set.intersection(*owned)


FULL_DISK = "fill the disk"
STRIKES = {
    **{
        f"{number.name} {title}": partial(stop, number, names)
        for number in (SIGKILL, SIGTERM)
        for title, names in [*((n, (n,)) for n in EVERYTHING), ("everything", EVERYTHING)]
    },
    "SIGTERM the services": partial(stop, SIGTERM, SERVICES),
    **{f"freeze {name}": partial(freeze_service, name) for name in SERVICES},
    **{f"freeze {name}": partial(freeze_server, name) for name in SERVERS},
    **{f"second {name} joins and leaves": partial(join_and_leave, name) for name in SERVICES},
    "drop MongoDB": drop_mongodb,
    FULL_DISK: fill_disk,
}
