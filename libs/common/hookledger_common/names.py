"""The rules for names that callers choose."""

import re
from dataclasses import dataclass


@dataclass(frozen=True)
class NameRule:
    shape: re.Pattern[str]
    advice: str

    def clean(self, text: str) -> str:
        """The name without the spaces around it. Raises `ValueError` with the fix."""
        name = text.strip()
        if not self.shape.fullmatch(name):
            raise ValueError(self.advice)
        return name


NAME = NameRule(
    re.compile(r"(?!\.\.?$)[A-Za-z0-9_.-]{1,256}"),
    "Use 1 to 256 letters, digits, hyphens, underscores and full stops.",
)
LABEL = NameRule(
    re.compile(r"(?!\.\.?$)[A-Za-z0-9_.:+@-]{1,128}"),
    "Use 1 to 128 letters, digits and the characters - _ . : + @",
)
EVENT_PATTERN = NameRule(
    re.compile(r"[A-Za-z0-9_.-]{1,256}|([A-Za-z0-9_.-]{1,254}\.)?\*"),
    "Use an event type such as order.paid, or a prefix such as order.*",
)
_SENSITIVE_HEADER = re.compile(r"auth|token|secret|key|pass|cookie|sig|credential|session|jwt")


def is_sensitive_header(name: str) -> bool:
    """Whether its value is kept from everyone once it is saved."""
    return bool(_SENSITIVE_HEADER.search(name.lower()))
