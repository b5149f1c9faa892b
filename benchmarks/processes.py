"""CPU time and peak memory of `hookledger up`, its children and this driver, from Linux's /proc."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from benchmarks.results import Usage
from benchmarks.waiting import VoidRun

# Every other process is one of the four services.
NOT_SERVICES = ("Kafka", "MongoDB", "up", "driver")


@contextmanager
def metering(up_pid: int | None) -> Iterator[dict[str, Usage]]:
    """The dictionary is filled on leaving. It stays empty without a process, or without /proc."""
    usage: dict[str, Usage] = {}
    processes = _processes(up_pid) if up_pid and Path("/proc/self/clear_refs").exists() else {}
    before = {name: _start(folder) for name, folder in processes.items()}
    yield usage
    for name, folder in processes.items():
        try:
            usage[name] = Usage(_cpu_seconds(folder) - before[name], _peak_bytes(folder))
        except (OSError, KeyError):
            raise VoidRun(f"{name} exited during the run") from None


def _processes(up_pid: int) -> dict[str, Path]:
    found = {name: folder for folder in _descendants(up_pid) if (name := _name(folder))}
    return {
        **dict(sorted(found.items(), key=lambda item: (item[0] in NOT_SERVICES, item[0]))),
        "up": Path(f"/proc/{up_pid}"),
        "driver": Path("/proc/self"),
    }


def _descendants(pid: int) -> Iterator[Path]:
    """Parents come first, so a server takes the place of a wrapper with the same arguments."""
    parents = {}
    for folder in Path("/proc").glob("[0-9]*"):
        with suppress(FileNotFoundError, ProcessLookupError):
            parents[int(folder.name)] = int(_stat(folder)[1])
    family = [pid]
    for member in family:
        family.extend(child for child, parent in parents.items() if parent == member)
    return (Path(f"/proc/{member}") for member in family[1:])


def _name(folder: Path) -> str | None:
    words = os.fsdecode((folder / "cmdline").read_bytes()).split("\0")
    if "kafka.Kafka" in words:
        return "Kafka"
    if any(Path(word).name == "mongod" for word in words):
        return "MongoDB"
    if "serve" in words:
        return words[words.index("serve") + 1]
    return None


def _start(folder: Path) -> float:
    # This resets the kernel's record of peak memory, so that each run has its own.
    (folder / "clear_refs").write_text("5")
    return _cpu_seconds(folder)


def _stat(folder: Path) -> list[bytes]:
    return (folder / "stat").read_bytes().rpartition(b")")[2].split()


def _cpu_seconds(folder: Path) -> float:
    user, system = _stat(folder)[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def _peak_bytes(folder: Path) -> int:
    status = dict(line.split(":", 1) for line in (folder / "status").read_text().splitlines())
    return int(status["VmHWM"].split()[0]) * 1024
