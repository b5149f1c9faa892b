"""Watches sockets that another library owns, at no system call per request."""

import asyncio
import selectors
from collections.abc import Callable


class SocketWatcher:
    """Calls `on_ready` with the `(descriptor, events)` pairs that are ready, a batch at a time.

    The event loop's own `add_reader` and `remove_reader` cost seven system calls a request. Here
    the loop watches one selector, in which a pooled connection stays registered between requests.
    The kernel drops a registration when its socket is closed, so only our note of it can go stale:
    call `forget` for each new socket, which may have an old one's number.
    """

    def __init__(self, on_ready: Callable[[list[tuple[int, int]]], None]) -> None:
        self._on_ready = on_ready
        self._registered: dict[int, int] = {}
        self._wanted: set[int] = set()
        self._selector = selectors.DefaultSelector()
        self._loop = asyncio.get_running_loop()
        self._loop.add_reader(self._selector, self._poll)

    def watch(self, fd: int, events: int) -> None:
        """`events` is a mask of the `selectors` constants, or 0 to stop hearing of this socket."""
        if not events:
            self._wanted.discard(fd)
            return
        if self._registered.get(fd) != events:
            self.forget(fd)
            self._selector.register(fd, events)
            self._registered[fd] = events
        self._wanted.add(fd)

    def forget(self, fd: int) -> None:
        if self._registered.pop(fd, None) is not None:
            self._selector.unregister(fd)

    def close(self) -> None:
        self._loop.remove_reader(self._selector)
        self._selector.close()

    def _poll(self) -> None:
        ready = []
        for key, events in self._selector.select(0):
            if key.fd in self._wanted:
                ready.append((key.fd, events))
            else:
                # An idle connection that its peer has closed would be ready on every turn.
                self.forget(key.fd)
        self._on_ready(ready)
