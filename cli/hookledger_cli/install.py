"""Installs Kafka and MongoDB into the user's cache, once."""

import asyncio
import os
import re
import shutil
import sys
import time
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from rich.console import Console
from rich.text import Text

from hookledger_cli import maven
from hookledger_cli.child import POLL_SECONDS, Child, Program
from hookledger_cli.locks import try_lock
from hookledger_cli.terminal import say
from hookledger_common.settings import StartupError

# Release series, not patches: conda-forge builds different patches for different platforms.
_MONGODB_SERIES = "8.0"
_JAVA_SERIES = "21"
CONDA_SPECS = (f"mongodb {_MONGODB_SERIES}.*", f"openjdk {_JAVA_SERIES}.*", "maven 3.9.*")
COMPLETE = ".complete"
_STALL_SECONDS = 300
_URL_BEFORE_FILE_NAME = re.compile(r"\S+://\S+/")


@dataclass(frozen=True)
class Installation:
    root: Path

    @property
    def prefix(self) -> Path:
        return self.root / "programs"

    @property
    def mongod(self) -> Path:
        return self.prefix / "bin/mongod"

    @property
    def java_home(self) -> Path:
        return self.prefix / "lib/jvm"

    @property
    def kafka_jars(self) -> Path:
        """Appears last and whole, so it marks a finished installation."""
        return self.root / "kafka"

    @property
    def downloads(self) -> Path:
        """Kept after a failure for the next run to reuse, and removed after a success."""
        return self.root / "downloads"

    @property
    def maven_prefix(self) -> Path:
        return self.downloads / "maven"

    @property
    def log(self) -> Path:
        return self.root / "install.log"


def cache_dir() -> Path:
    user_cache = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache")
    chosen = Path(os.environ.get("HOOKLEDGER_CACHE_DIR") or user_cache / "hookledger")
    return chosen.expanduser().absolute()


async def ensure_installed() -> Installation:
    """Safe to cancel or kill at any point, and to call from several processes at once."""
    name = f"kafka-{maven.KAFKA_VERSION}-mongodb-{_MONGODB_SERIES}-java-{_JAVA_SERIES}"
    installation = Installation(cache_dir() / name)
    if installation.kafka_jars.exists():
        return installation
    try:
        await _install_under_lock(installation)
    except OSError as error:
        raise StartupError(
            f"Cannot install Kafka and MongoDB: {error}. HOOKLEDGER_CACHE_DIR chooses the place."
        ) from None
    except asyncio.CancelledError:
        say("The installation was interrupted. Run the command again to finish it.")
        raise
    return installation


async def _install_under_lock(installation: Installation) -> None:
    installation.root.mkdir(parents=True, exist_ok=True)
    with (installation.root / "lock").open("a") as lock:
        if not try_lock(lock):
            say("Waiting for another process to finish installing Kafka and MongoDB.")
        # Bounded by the holder, which gives up when its download stalls.
        while not try_lock(lock):  # noqa: ASYNC110
            await asyncio.sleep(POLL_SECONDS)
        if installation.kafka_jars.exists():
            return
        say(f"Installing Kafka and MongoDB (about 400 MB, once) into {installation.root}")
        if not ((installation.prefix / COMPLETE).exists() and installation.maven_prefix.exists()):
            await _install_programs(installation)
        await _install_kafka(installation)
        shutil.rmtree(installation.downloads)


async def _install_programs(to: Installation) -> None:
    (to.prefix / COMPLETE).unlink(missing_ok=True)
    channel = os.environ.get("HOOKLEDGER_CONDA_CHANNEL") or "conda-forge"
    module = (sys.executable, "-P", "-m", "hookledger_cli.conda")
    program = Program("conda", (*module, channel, to.downloads, to.prefix, to.maven_prefix), to.log)
    child = await _download("MongoDB and Java", program)
    if not (to.prefix / COMPLETE).exists():
        raise _failure("MongoDB and Java", child.last_line() or child.ending(), to.log)


async def _install_kafka(to: Installation) -> None:
    jars = to.downloads / "jars"
    shutil.rmtree(jars, ignore_errors=True)
    program = maven.copy_kafka(to.maven_prefix, to.java_home, to.downloads, jars, to.log)
    child = await _download("Kafka", program)
    if child.process.returncode != 0:
        raise _failure("Kafka", maven.cause_of_failure(child) or child.ending(), to.log)
    jars.rename(to.kafka_jars)


async def _download(what: str, program: Program) -> Child:
    """Run `program` to its end, showing its latest line."""
    say(f"Downloading {what}")
    shown, shown_at = "", time.monotonic()
    with closing(Child(program)) as child, Console(stderr=True).status("") as status:
        while child.running:
            if (line := child.last_line()) != shown:
                shown, shown_at = line, time.monotonic()
                status.update(Text(_URL_BEFORE_FILE_NAME.sub("", line)))
            elif time.monotonic() - shown_at > _STALL_SECONDS:
                raise _failure(what, f"nothing arrived for {_STALL_SECONDS} s", program.log)
            await asyncio.sleep(POLL_SECONDS)
    return child


def _failure(what: str, cause: str, log: Path) -> StartupError:
    return StartupError(
        f"Could not download {what}: {cause.rstrip('.')}. "
        f"Check the network and free disk space, then run the command again. Details: {log}"
    )
