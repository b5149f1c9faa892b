"""Installs conda packages: `python -m hookledger_cli.conda CHANNEL DOWNLOADS PREFIX MAVEN_PREFIX`.

A process of its own, because py-rattler can crash at exit, even after a good install. Success is
therefore the file `COMPLETE` in the prefix, not the exit status. The last line of output is the
progress so far, or the cause of a failure.
"""

import asyncio
import shutil
import sys
from pathlib import Path

from rattler import Client, Gateway, RepoDataRecord, VirtualPackage, install, solve
from rattler.install import InstallerReporter

from hookledger_cli.install import COMPLETE, CONDA_SPECS


class _Progress(InstallerReporter):
    def __init__(self, records: list[RepoDataRecord]) -> None:
        self._total_mb = sum(record.size or 0 for record in records) // 10**6
        self._received: list[int] = []
        self._shown_mb = -1

    def on_download_start(self, cache_entry: int) -> int:
        self._received.append(0)
        return len(self._received) - 1

    def on_download_progress(self, download_idx: int, progress: int, total: int | None) -> None:
        self._received[download_idx] = progress
        if (received_mb := sum(self._received) // 10**6) != self._shown_mb:
            self._shown_mb = received_mb
            print(f"{received_mb} of {self._total_mb} MB", flush=True)


async def _install(channel: str, downloads: Path, prefix: Path, maven_prefix: Path) -> None:
    client = Client.default_client()
    records = await solve(
        [channel],
        CONDA_SPECS,
        gateway=Gateway(cache_dir=downloads / "index", client=client),
        virtual_packages=VirtualPackage.detect(),
    )
    maven = [record for record in records if record.name.normalized == "maven"]
    servers = [record for record in records if record.name.normalized != "maven"]
    progress = _Progress(records)  # type: ignore[abstract]  # The other callbacks are no-ops.
    for packages, target in ((maven, maven_prefix), (servers, prefix)):
        shutil.rmtree(target, ignore_errors=True)
        await install(packages, target, downloads / "packages", client=client, reporter=progress)
    (prefix / COMPLETE).touch()


if __name__ == "__main__":
    try:
        asyncio.run(_install(sys.argv[1], *map(Path, sys.argv[2:])))
    except Exception as error:  # py-rattler's errors share no base class.
        sys.exit(" ".join(str(error).split()))
