"""File locks. The kernel releases one when its holder dies, so none is ever stale."""

import fcntl
from typing import IO, Any


def try_lock(file: IO[Any]) -> bool:
    """Take the lock until `file` is closed. False if another holder has it."""
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
