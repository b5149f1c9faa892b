"""How fast a backlog is released."""

from itertools import count

from hookledger_common.events import AttemptFinished, DeliveryDeferred
from hookledger_common.reasons import Reason
from hookledger_scheduler import pacing as rules
from hookledger_scheduler.pacing import Pacing


class Backlogs:
    """Endpoints with endless rows due."""

    def __init__(self, *endpoints):
        self.pacing, self.now, self.out = Pacing(), 1000, []
        self._tickets = count(1)
        for endpoint in endpoints:
            self.pacing.expect(endpoint, 0)

    def release(self, paused=()):
        grants = self.pacing.grants(self.now, paused.__contains__)
        for endpoint, credit in grants.items():
            for _ in range(credit):
                self.out.append(ticket := next(self._tickets))
                self.pacing.released(endpoint, f"dlv{ticket}", ticket, self.now)
        return grants

    def finish_all(self, reason=None):
        while self.out:
            fields = ("d", 0, self.out.pop(), "a", "app", "ep", "t", 0, 1, 1, "policy", 0, b"")
            self.pacing.closed(AttemptFinished(*fields, reason=reason), self.now)


def test_backlog_is_released_only_as_fast_as_it_is_finished():
    backlogs, sizes = Backlogs("a"), []
    for _ in range(9):
        sizes.append(backlogs.release()["a"])
        assert backlogs.release() == {}
        backlogs.finish_all()
    assert sizes == [8, 16, 32, 64, 128, 256, 512, 1024, 1024]


def test_struggling_endpoint_gets_one_at_a_time():
    backlogs = Backlogs("a")
    backlogs.release()
    backlogs.finish_all(Reason.TIMED_OUT)
    assert backlogs.release() == {"a": 1}


def test_endpoint_rests_after_work_comes_back_unattempted():
    backlogs = Backlogs("a")
    backlogs.release()
    backlogs.pacing.closed(DeliveryDeferred("d", 0, backlogs.out.pop(), None), backlogs.now)
    backlogs.finish_all()
    assert backlogs.release() == {}
    backlogs.now += rules.REST_MS
    assert backlogs.release()


def test_hanging_endpoints_do_not_use_up_the_turns_of_others():
    backlogs = Backlogs(*(f"hanging-{n:04}" for n in range(1000)), "last")
    served = set()
    for _ in range(100):
        served.update(backlogs.release())
        backlogs.now += 50
    assert len(served) == 1001


def test_nothing_is_released_early_or_while_paused():
    backlogs = Backlogs("paused")
    backlogs.pacing.expect("later", backlogs.now + 100)
    assert backlogs.release(paused={"paused"}) == {}
    assert backlogs.pacing.rest_ms(backlogs.now) == 100
    backlogs.now += 100
    assert set(backlogs.release()) == {"paused", "later"}
