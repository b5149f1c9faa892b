"""The alerts that an attempt raises. It does no input or output."""

from hookledger_common.alerts import Alert, name_of, subject_of
from hookledger_common.clock import to_datetime
from hookledger_common.config import Config
from hookledger_common.entities import OPERATOR
from hookledger_common.events import AttemptFinished, Trigger
from hookledger_common.ids import message_of, time_of
from hookledger_common.reasons import HINTS, Reason

_FAILING_AT = 4
_EXHAUSTED, _FAILING, _RECOVERED = TYPES = (
    "message.attempt.exhausted",
    "message.attempt.failing",
    "message.attempt.recovered",
)
_TITLES = {_EXHAUSTED: "has failed", _FAILING: "keeps failing", _RECOVERED: "has recovered"}


def alert_of(outcome: AttemptFinished, config: Config) -> Alert | None:
    event_type = _type_of(outcome)
    if not event_type or not (endpoint := config.endpoints.get(outcome.endpoint)):
        return None
    at_ms, app = time_of(outcome.id), config.apps[endpoint.app]
    data = subject_of(config, endpoint) | {
        "msgId": message_of(outcome.delivery),
        "deliveryId": outcome.delivery,
        "reason": outcome.reason,
        "lastAttempt": {
            "id": outcome.id,
            "responseStatusCode": outcome.status_code,
            "timestamp": to_datetime(at_ms),
        },
    }
    title = f"A delivery to {name_of(endpoint)} of {name_of(app)} {_TITLES[event_type]}"
    return Alert(event_type, outcome.id, at_ms, title, _summary(outcome), data)


def _type_of(outcome: AttemptFinished) -> str | None:
    # An alert about an alert's delivery could fail in its turn, without end.
    if outcome.app == OPERATOR.id:
        return None
    # Somebody asked for these, and a replay or a switch would raise one for a whole backlog.
    if outcome.test or outcome.trigger is Trigger.MANUAL or outcome.reason is Reason.SWITCHED_OFF:
        return None
    if outcome.reason is None:
        return _RECOVERED if outcome.number > _FAILING_AT else None
    if outcome.handover is None:
        return _EXHAUSTED
    return _FAILING if outcome.number == _FAILING_AT else None


def _summary(outcome: AttemptFinished) -> str:
    """It quotes neither the error nor the response, which are the app's own business."""
    which = f"Attempt {outcome.number} at {outcome.event_type} ({outcome.delivery})"
    if outcome.reason is None:
        return f"{which} succeeded."
    status = f", status {outcome.status_code}" if outcome.status_code else ""
    sequel = "It will be tried again." if outcome.handover else "It was the last."
    return f"{which} failed: {outcome.reason}{status}. {sequel} {HINTS[outcome.reason]}"
