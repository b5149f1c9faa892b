"""Finds the way to send each piece of work, and remembers who has asked for a rest."""

from hookledger_common.config import Config
from hookledger_common.entities import Endpoint
from hookledger_common.reasons import Reason
from hookledger_common.settings import Settings
from hookledger_common.urls import InvalidUrl
from hookledger_dispatcher.chat import MissingSetting
from hookledger_dispatcher.discord import Discord
from hookledger_dispatcher.slack import Slack
from hookledger_dispatcher.verdicts import Verdict
from hookledger_dispatcher.webhooks import Webhook


class Recipients:
    def __init__(self, config: Config, settings: Settings) -> None:
        self.held_until_ms: dict[object, int] = {}
        """By `Webhook.place`. A new owner learns of a hold again from one refused request."""
        self._config = config
        self._settings = settings
        self._known: dict[str, Webhook] = {}

    def find(self, endpoint: Endpoint, routed_at: int) -> Webhook | Verdict:
        """A verdict if the endpoint's settings allow no request."""
        app = self._config.apps[endpoint.app]
        destination = self._config.destination(endpoint, routed_at)
        if destination is not endpoint and destination.address == endpoint.address:
            destination = endpoint
        known = self._known.get(endpoint.id)
        same = known and known.endpoint is endpoint and known.destination is destination
        if known and same and known.app is app:
            return known
        try:
            if destination.kind == "webhook":
                known = Webhook(app, endpoint, destination)
            else:
                chat = Slack if destination.kind == "slack" else Discord
                known = chat(app, endpoint, destination, self._config, self._settings)
        except InvalidUrl as error:
            return Verdict(Reason.INVALID_URL, str(error))
        except MissingSetting as error:
            return Verdict(Reason.MISSING_SETTING, str(error))
        self._known[endpoint.id] = known
        return known

    def forget(self, idle_endpoints: list[str], now_ms: int) -> None:
        for endpoint in idle_endpoints:
            self._known.pop(endpoint, None)
        self.held_until_ms = {at: ms for at, ms in self.held_until_ms.items() if ms > now_ms}
