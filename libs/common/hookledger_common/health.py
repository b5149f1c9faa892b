"""What is wrong with this process at the moment."""

import logging

logger = logging.getLogger(__name__)


class Health:
    """Each part reports on itself. A change is logged once, however often it is reported."""

    def __init__(self) -> None:
        self.checks: dict[str, str | None] = {}

    def expect(self, name: str) -> None:
        self.checks[name] = "starting"

    def report(self, name: str, fault: str | None) -> None:
        if fault != self.checks.get(name):
            logger.log(logging.WARNING if fault else logging.INFO, "%s: %s", name, fault or "ok")
        self.checks[name] = fault

    def forget(self, name: str) -> None:
        self.checks.pop(name, None)
