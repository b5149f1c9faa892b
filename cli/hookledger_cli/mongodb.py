"""The local MongoDB. It has no password, so it listens only on a socket private to its owner."""

import os
import socket
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

from hookledger_cli.child import Program
from hookledger_cli.install import Installation

_SOCKET_NAME = "mongodb.sock"
_MAX_SOCKET_PATH_BYTES = 103  # macOS's limit. Linux allows four more.
_OPTIONS = (
    "--nounixsocket",  # Turns off only the default one, in /tmp.
    "--filePermissions=0600",
    "--wiredTigerCacheSizeGB=0.25",
    # By default a cache this small writes the same index pages out many times a second.
    "--wiredTigerEngineConfigString=eviction_dirty_target=30,eviction_dirty_trigger=50,"
    "eviction_updates_target=30,eviction_updates_trigger=50",
    "--wiredTigerJournalCompressor=none",
    "--quiet",
    "--slowms=1000",
    "--setParameter=diagnosticDataCollectionEnabled=false",
)


@contextmanager
def socket_path(data_dir: Path) -> Iterator[Path]:
    """In the data directory, unless that would be longer than a socket's path may be."""
    if len(os.fsencode(data_dir / _SOCKET_NAME)) <= _MAX_SOCKET_PATH_BYTES:
        yield data_dir / _SOCKET_NAME
    else:
        with tempfile.TemporaryDirectory(prefix="hookledger-", dir="/tmp") as short:
            yield Path(short, _SOCKET_NAME)


@dataclass(frozen=True)
class MongoDB:
    installation: Installation
    data_dir: Path
    socket: Path

    @property
    def url(self) -> str:
        return f"mongodb://{quote(str(self.socket), safe='')}"

    async def prepare(self) -> Program:
        """The program may be started any number of times."""
        storage = self.data_dir / "mongodb"
        storage.mkdir(parents=True, exist_ok=True)
        # The socket's name is relative, because mongod would split a path at commas.
        places = (f"--dbpath={storage}", f"--bind_ip=./{self.socket.name}")
        return Program(
            "mongodb",
            (self.installation.mongod, *places, *_OPTIONS),
            self.data_dir / "logs/mongodb.log",
            # MongoDB 8 crashes on Linux 6.19 and later if this is 0.
            {"GLIBC_TUNABLES": "glibc.pthread.rseq=1"},
            cwd=self.socket.parent,
        )

    def accepts_connections(self) -> bool:
        with socket.socket(socket.AF_UNIX) as probe:
            probe.settimeout(1)
            return probe.connect_ex(str(self.socket)) == 0
