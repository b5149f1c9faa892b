"""What posting to Slack and to Discord share."""

from abc import ABC, abstractmethod

from hookledger_common.config import Config
from hookledger_common.entities import App, Endpoint
from hookledger_common.reasons import Reason
from hookledger_common.settings import Settings
from hookledger_dispatcher.exchange import Answered, Exchange
from hookledger_dispatcher.verdicts import Verdict, header_wait_ms
from hookledger_dispatcher.webhooks import Webhook

_LEAST_HOLD_MS = 1000


class MissingSetting(ValueError):
    pass


class Chat(Webhook, ABC):
    """A webhook whose body is a post, sent one at a time. Raises `MissingSetting` too."""

    def __init__(
        self,
        app: App,
        endpoint: Endpoint,
        destination: Endpoint,
        config: Config,
        settings: Settings,
    ) -> None:
        self._config = config
        self._settings = settings
        # A token only ever goes to its provider, so a waiting delivery can use a renewed one.
        self._token = endpoint.token or destination.token
        if not destination.url and not (self._token and destination.channel_id):
            lacks = "channelId" if self._token else "token"
            raise MissingSetting(f"The endpoint has no URL and no {lacks}, so nothing was sent.")
        super().__init__(app, endpoint, destination)
        self.concurrency = 1

    def judge(self, exchange: Exchange, now_ms: int) -> Verdict:
        verdict = super().judge(exchange, now_ms)
        if isinstance(exchange, Answered):
            self._interpret(exchange, verdict)
            if verdict.reason is Reason.RATE_LIMITED:
                asked_ms = header_wait_ms(exchange.headers, b"retry-after", now_ms)
                verdict.retry_after_ms = max(verdict.retry_after_ms, asked_ms) or _LEAST_HOLD_MS
            verdict.hold_ms = verdict.retry_after_ms
        return verdict

    @abstractmethod
    def _interpret(self, answer: Answered, verdict: Verdict) -> None:
        """Corrects a verdict that went by the status alone."""
