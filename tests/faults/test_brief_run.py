"""A few faults, every promise, and proof on doctored evidence that each checker can fail."""

import asyncio
import copy
from dataclasses import replace

import pytest

from hookledger_common.events import AttemptStarted, MessageAccepted
from tests.faults.promises import PROMISES
from tests.faults.trial import figures, trial
from tests.support.cluster import Cluster

PLAN = ("SIGTERM the services", "freeze dispatcher", "SIGKILL everything")


@pytest.fixture(scope="module")
def run(servers, tmp_path_factory):
    with Cluster(servers, tmp_path_factory.mktemp("logs"), partitions=3) as cluster:
        evidence = asyncio.run(trial(cluster, PLAN))
    print(figures(evidence))
    return evidence


@pytest.mark.parametrize("checker", PROMISES.values(), ids=lambda checker: checker.__name__)
def test_promise_holds(run, checker):
    breaches = list(checker(run))
    assert not breaches, "\n".join(breaches[:30])


def lose_a_message(run):
    run.events.remove(next(e for e in run.of(MessageAccepted) if e[1].event_type == "probe"))


def leave_one_pending(run):
    next(iter(run.answers.deliveries.values()))["status"] = "pending"


def record_starts_late(run):
    run.events = [(at + 60 * isinstance(e, AttemptStarted), e) for at, e in run.events]


def repeat_a_request_between_faults(run):
    run.requests.append(next(request for request in run.probe if b"healthy" in request.target))


def call_every_fault_clean(run):
    run.strikes = [replace(strike, hard=False) for strike in run.strikes]


def append_a_confirmed_publish_again(run):
    run.events.append(next(e for e in run.of(MessageAccepted) if e[1].event_type == "probe"))


def hold_up_the_neighbour(run):
    run.probe = [request for request in run.probe if b"healthy" not in request.target]


def tidy_a_payload(run):
    run.requests[-1] = replace(run.requests[-1], body=run.requests[-1].body.replace(b", ", b","))


def tidy_a_url(run):
    request = run.requests[-1]
    run.requests[-1] = replace(request, target=request.target.replace(b"%3a", b"%3A"))


def forget_an_attempt(run):
    run.refilled.attempts.popitem()


def send_again_after_the_drop(run):
    run.late_requests.append(run.requests[0])


@pytest.mark.parametrize(
    ("promise", "doctor"),
    [
        (1, lose_a_message),
        (2, leave_one_pending),
        (3, record_starts_late),
        (4, repeat_a_request_between_faults),
        (4, call_every_fault_clean),
        (4, append_a_confirmed_publish_again),
        (5, hold_up_the_neighbour),
        (6, tidy_a_payload),
        (6, tidy_a_url),
        (7, forget_an_attempt),
        (7, send_again_after_the_drop),
    ],
)
def test_checker_notices(run, promise, doctor):
    doctor(doctored := copy.deepcopy(run))
    assert set(PROMISES[promise](doctored)) - set(PROMISES[promise](run))
