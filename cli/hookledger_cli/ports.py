"""Finding free ports, and explaining busy ones."""

import errno
import socket
from contextlib import ExitStack

from hookledger_common.settings import StartupError

LOOPBACK = "127.0.0.1"


def free_ports(count: int) -> list[int]:
    """Distinct loopback ports that were free a moment ago."""
    with ExitStack() as held:
        listeners = [held.enter_context(socket.create_server((LOOPBACK, 0))) for _ in range(count)]
        return [listener.getsockname()[1] for listener in listeners]


def require_free(host: str, port: int, *, flag: str) -> None:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        socket.create_server((host, port), family=family).close()
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise StartupError(
                f"Port {port} is in use. Free it, or choose another with {flag}."
            ) from None
        raise StartupError(f"Cannot listen on {host}, port {port}: {error.strerror}") from None


def base_url(host: str, port: int) -> str:
    """Where a client on this machine finds a server that listens on `host`."""
    host = {"0.0.0.0": LOOPBACK, "::": "::1"}.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
