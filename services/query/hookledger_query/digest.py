"""What the daily email says. It does no input or output."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from email.message import EmailMessage
from urllib.parse import urlencode

from hookledger_common.alerts import name_of
from hookledger_common.clock import now_ms, to_datetime
from hookledger_common.config import Config
from hookledger_common.entities import App
from hookledger_common.history.search import Period
from hookledger_common.ids import END_OF_TIME, id_for_key, time_of
from hookledger_common.mongo import Document
from hookledger_common.reasons import HINTS
from hookledger_common.settings import Settings

_MOST_ENDPOINTS = 50
_JOBS = "Reported jobs"


@dataclass
class Digest:
    """An app's deliveries that failed in a period. They may have been accepted days before it."""

    app: App
    period: Period
    reasons: defaultdict[str, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))
    """By endpoint. Reported jobs have none, and are counted by kind under `_JOBS`."""
    first_accepted_ms: int = END_OF_TIME
    last_accepted_ms: int = 0

    def consider(self, failed: Document) -> None:
        """A row of the timeline belongs to the period in which its last attempt began."""
        failed_ms, accepted_ms = time_of(failed["attempts"][-1]), time_of(failed["_id"])
        if "test" in failed or not self.period.start_ms <= failed_ms < self.period.end_ms:
            return
        if "kind" in failed:
            self.reasons[_JOBS][failed["kind"]] += 1
        else:
            self.reasons[failed["endpoint"]][failed["reason"]] += 1
        self.first_accepted_ms = min(self.first_accepted_ms, accepted_ms)
        self.last_accepted_ms = max(self.last_accepted_ms, accepted_ms)


def compose(digest: Digest, config: Config, settings: Settings) -> EmailMessage:
    """Plain text alone, so that no name is ever markup."""
    app, sender = digest.app, settings.smtp_from or ""
    total = sum(reasons.total() for reasons in digest.reasons.values())
    headline = f"{total:,} {'failure' if total == 1 else 'failures'} in {_one_line(app.name)}"
    email = EmailMessage()
    email["From"] = sender
    email["To"] = ", ".join(dict.fromkeys(app.digest_emails))
    # In a header, "=?" opens an encoded word, which could hold a line break.
    email["Subject"] = headline.replace("=?", "= ?")
    email["Date"] = to_datetime(now_ms())
    same_if_repeated = id_for_key("digest", digest.period.end_ms, app.id)
    email["Message-ID"] = f"<{same_if_repeated}@{sender.partition('@')[2]}>"
    email["Auto-Submitted"] = "auto-generated"
    lines = [
        headline,
        f"From {_instant(digest.period.start_ms)} to {_instant(digest.period.end_ms)}",
        *_breakdown(digest, config),
        "",
        "See them on the timeline:",
        _link(digest, settings.public_url or ""),
        "",
        f"To stop this email, take your address out of digestEmails of the app {app.id}.",
    ]
    email.set_content("\n".join(lines), cte="quoted-printable")
    return email


def _breakdown(digest: Digest, config: Config) -> Iterator[str]:
    worst = sorted(digest.reasons.items(), key=lambda each: -each[1].total())
    hints = {str(reason): f": {hint}" for reason, hint in HINTS.items()}
    for source, reasons in worst[:_MOST_ENDPOINTS]:
        endpoint = config.endpoints.get(source)
        yield ""
        yield f"{_one_line(name_of(endpoint))} ({source})" if endpoint else source
        for reason, count in reasons.most_common():
            yield f"  {count:,} {reason}{hints.get(reason, '')}"
    if rest := worst[_MOST_ENDPOINTS:]:
        yield ""
        yield f"And {sum(reasons.total() for _, reasons in rest):,} elsewhere."


def _link(digest: Digest, public_url: str) -> str:
    """The timeline goes by when a delivery was accepted, not by when it failed."""
    query = {
        "app": digest.app.id,
        "status": "failed",
        "since": _instant(digest.first_accepted_ms, "milliseconds"),
        "until": _instant(digest.last_accepted_ms, "milliseconds"),
    }
    return f"{public_url.rstrip('/')}/api/v1/delivery?{urlencode(query, safe=':')}"


def _instant(at_ms: int, precision: str = "seconds") -> str:
    return to_datetime(at_ms).isoformat(timespec=precision).replace("+00:00", "Z")


def _one_line(text: str) -> str:
    return " ".join("".join(each if each.isprintable() else " " for each in text).split())
