"""One checker for each promise. Each yields a line for every breach in a run's evidence."""

from collections import Counter
from datetime import UTC, datetime

from standardwebhooks import Webhook

from hookledger_common.events import Closing, DeliveryDue, MessageAccepted
from hookledger_common.ids import delivery_id, message_of, time_of
from hookledger_common.reasons import Reason
from tests.faults.evidence import grouped
from tests.faults.workload import PROBE_MESSAGES, PROBE_WIDTH


def accepted_means_durable(run):
    logged = _appends(run)
    for number, publish in enumerate(run.publishes):
        ids = {message.id for _, message in logged[publish.payload] if message.app == publish.app}
        if publish.confirmed and not (ids and publish.ids <= ids):
            yield f"{publish.way} publish {number} was confirmed, and is not in the log"


def every_delivery_ends(run):
    received = run.received()
    for _, message in run.of(MessageAccepted):
        if not message.endpoints:
            yield f"{message.id} was routed nowhere"
        for delivery in (delivery_id(message.id, endpoint) for endpoint in message.endpoints):
            status = run.answers.deliveries.get(delivery, {}).get("status", "missing")
            if status not in ("success", "failed"):
                yield f"{delivery} is {status}"
            elif status == "success" and not received[delivery]:
                yield f"{delivery} is a success, and never arrived"


def no_request_without_a_record(run):
    starts = run.starts()
    shown = Counter(attempt["deliveryId"] for attempt in run.answers.attempts.values())
    for delivery, requests in run.received().items():
        for count, request in enumerate(requests, 1):
            if sum(at <= request.arrived_at for at, _ in starts[delivery]) < count:
                yield f"request {count} of {delivery} arrived before its start was in the log"
        if len(requests) > shown[delivery]:
            yield f"{delivery} has {len(requests)} requests and {shown[delivery]} attempts"


def duplicates_are_bounded(run):
    logged, appends = _appends(run), Counter(m.id for _, m in run.of(MessageAccepted))
    for number, publish in enumerate(run.publishes):
        yield from _repeated_publish(run, f"{publish.way} publish {number}", publish, logged)
    starts, outcomes, repeated = run.starts(), run.outcomes(), repeats(run)
    released_again = _released_again(run)
    for delivery, started in starts.items():
        ended_at = {outcome.id: at for at, outcome in outcomes[delivery]}
        caught = {s.id for _, s in started if _was_in_flight(run, s, ended_at.get(s.id))}
        for _, outcome in outcomes[delivery]:
            if outcome.interrupts and outcome.interrupts not in caught:
                yield f"{delivery} was interrupted, though no kill caught it in flight"
        excused = len(caught) + appends[message_of(delivery)] - 1 + released_again[delivery]
        if repeated[delivery] > excused:
            yield f"{delivery} was repeated {repeated[delivery]}x, with cause {excused}x"


def slow_endpoint_delays_no_other(run):
    kinds = grouped(run.probe, lambda request: request.target.split(b"/")[1])
    arrived = len({request.headers["webhook-id"] for request in kinds[b"healthy"]})
    if arrived < PROBE_MESSAGES:
        yield f"{arrived} of {PROBE_MESSAGES} messages got past a stuck neighbour"
    if not 0 < len(kinds[b"stuck"]) <= PROBE_WIDTH:
        yield f"a lane {PROBE_WIDTH} wide had {len(kinds[b'stuck'])} requests open"


def bytes_are_kept(run):
    published = {publish.payload for publish in run.publishes}
    expected = {
        delivery_id(message.id, endpoint): (message, *run.endpoints[endpoint])
        for _, message in run.of(MessageAccepted)
        for endpoint in message.endpoints
    }
    for request in run.requests:
        headers = request.headers
        message, target, secret = expected[delivery := headers["idempotency-key"]]
        if request.body != message.payload or request.body not in published:
            yield f"{delivery} arrived with another payload"
        if request.target != target:
            yield f"{delivery} arrived at {request.target}"
        sent = datetime.fromtimestamp(int(headers["webhook-timestamp"]), UTC)
        signature = Webhook(secret).sign(message.id, sent, request.body.decode())
        if (headers["webhook-id"], headers["webhook-signature"]) != (message.id, signature):
            yield f"{delivery} arrived with another id or signature"


def kafka_is_the_truth(run):
    status, output = run.verify
    if status:
        yield f"verify exited with {status}: {output[:1000]}"
    for kind, before in vars(run.answers).items():
        after = getattr(run.refilled, kind)
        for id_ in before.keys() | after.keys():
            if before.get(id_) != after.get(id_):
                yield f"{id_} was {before.get(id_)!s:.300}, and is {after.get(id_)!s:.300}"
    for request in run.late_requests:
        yield f"{request.headers['idempotency-key']} was sent again after MongoDB was dropped"


PROMISES = {
    1: accepted_means_durable,
    2: every_delivery_ends,
    3: no_request_without_a_record,
    4: duplicates_are_bounded,
    5: slow_endpoint_delays_no_other,
    6: bytes_are_kept,
    7: kafka_is_the_truth,
}


def repeats(run):
    """By delivery: the requests after its first that no recorded failure called for."""
    outcomes, counts = run.outcomes(), Counter()
    for delivery, requests in run.received().items():
        retried = {
            outcome.id
            for _, outcome in outcomes[delivery]
            if outcome.handover and outcome.reason is not Reason.INTERRUPTED
        }
        counts[delivery] = len(requests) - 1 - len(retried)
    return +counts


def _appends(run):
    return grouped(run.of(MessageAccepted), lambda append: append[1].payload)


def _repeated_publish(run, name, publish, logged):
    appends = logged[publish.payload]
    if len(appends) < 2:
        return
    first_at, ids = appends[0][0], {message.id for _, message in appends}
    # A key that is dropped with MongoDB guards nothing until ingest has noticed.
    unguarded = any(
        "rows" in s.hit and s.began < appends[-1][0] < s.landed + 2 for s in run.strikes
    )
    if len(ids) > 1 and not (unguarded and publish.way != "kafka"):
        yield f"{name} became {len(ids)} messages"
    # For a record in `requests`, the confirmation is ingest's commit.
    unconfirmed = publish.errors + sum(
        publish.way == "kafka" and s.began - 1 < first_at < s.ended
        for s in run.strikes
        if "kafka" in s.hit or (s.hard and "ingest" in s.hit)
    )
    if len(appends) > 1 + unconfirmed + unguarded:
        yield f"{name} was appended {len(appends)}x, and unconfirmed {unconfirmed}x"


def _released_again(run):
    """By delivery: the releases that a frozen scheduler had in hand, and its successor made too."""
    freezes = [strike for strike in run.strikes if strike.name == "freeze retry-scheduler"]
    handed_at = grouped(
        [(at, event) for at, event in run.of(Closing) if event.handover], lambda e: e[1].delivery
    )
    counts = Counter()
    for (delivery, _), releases in grouped(run.of(DeliveryDue), _release).items():
        counts[delivery] += len(releases) == 2 and any(
            handed_at[delivery][0][0] <= freeze.landed < releases[1][0] < freeze.ended
            for freeze in freezes
        )
    return counts


def _release(append):
    _, due = append
    return delivery_id(due.work.message, due.work.endpoint), due.ticket


def _was_in_flight(run, start, ended_at):
    """Whether a dispatcher died, froze or was cut off between the start and its outcome."""
    began_at = time_of(start.id) / 1000
    return any(
        began_at <= strike.landed and (ended_at is None or ended_at >= strike.began)
        for strike in run.strikes
        if strike.hard and {"dispatcher", "kafka"}.intersection(strike.hit)
    )
