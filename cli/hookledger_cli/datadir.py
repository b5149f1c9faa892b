"""The directory in which `up` keeps everything: who holds it, and the secrets inside."""

import os
import secrets
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from hookledger_cli.locks import try_lock
from hookledger_common.settings import StartupError

_SECRET_FILES = {
    "HOOKLEDGER_ADMIN_TOKEN": "admin-token",
    "HOOKLEDGER_ENCRYPTION_KEY": "encryption-key",
}


def default_data_dir(name: str = "hookledger") -> Path:
    return Path(os.environ.get("XDG_DATA_HOME") or "~/.local/share").expanduser() / name


def absolute(data_dir: Path) -> Path:
    """Children run in other directories, and no shell expands a `~` in a variable."""
    return data_dir.expanduser().absolute()


@contextmanager
def claim(data_dir: Path) -> Iterator[dict[str, str]]:
    """Create and lock the directory. Yields, as variables, the secrets the operator has not set."""
    with ExitStack() as held:
        try:
            data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
            if not try_lock(held.enter_context((data_dir / "lock").open("a"))):
                raise StartupError(
                    f"Another hookledger is using {data_dir}. "
                    "Stop it, or choose another directory with --data-dir."
                )
            kept = kept_secrets(data_dir)
        except OSError as error:
            raise StartupError(f"Cannot use the data directory {data_dir}: {error}") from None
        yield kept


def is_claimed(data_dir: Path) -> bool:
    with (data_dir / "lock").open("a") as lock:
        return not try_lock(lock)


def kept_secrets(data_dir: Path) -> dict[str, str]:
    return {
        variable: _secret(data_dir / name)
        for variable, name in _SECRET_FILES.items()
        if not os.environ.get(variable)
    }


def _secret(path: Path) -> str:
    if not path.exists():
        # On disk and whole before its first use: without the key, the log cannot be read.
        new = path.with_suffix(".new")
        with open(new, "w", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            print(secrets.token_hex(24), file=file, flush=True)
            os.fsync(file)
        new.rename(path)
        directory = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(directory)
        finally:
            os.close(directory)
    return path.read_text().strip()
