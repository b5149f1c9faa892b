"""Who goes next, and who waits on disk."""

from hypothesis import given, settings
from hypothesis import strategies as st

from hookledger_common.events import Work
from hookledger_dispatcher import lanes as rules
from hookledger_dispatcher.jobs import Job, Window
from hookledger_dispatcher.lanes import Lanes

CAPACITY = 4096


class Road:
    """Lanes, and a record of what they did."""

    def __init__(self, cap=64):
        self.now = 100.0
        self.running, self.deferred, self.ended = [], [], []
        self.window = Window(None)
        self.lanes = Lanes(CAPACITY, self._begin, self.deferred.append)
        self._cap = cap

    def _begin(self, job, lane):
        lane.cap = self._cap
        self.running.append((job, lane))
        return job.weight

    def admit(self, endpoint, count=1, *, ticket=0, weight=1):
        for _ in range(count):
            work = Work("app", endpoint, "msg", "ping", b"", 0)
            self.lanes.admit(Job(work, "dlv", 0, ticket, weight, self.window), self.now)

    def end(self, index=0, *, struggling=False):
        job, lane = self.running.pop(index)
        self.ended.append(job)
        self.lanes.release(job, lane, took_s=0.01, struggling=struggling, now=self.now)

    def wait(self, seconds):
        self.now += seconds
        self.lanes.sweep(self.now)

    def running_at(self, endpoint):
        return sum(job.work.endpoint == endpoint for job, _ in self.running)


def test_endpoint_gets_no_more_than_its_concurrency():
    road = Road(cap=3)
    road.admit("a", 10)
    assert len(road.running) == 3
    road.end()
    assert (len(road.running), road.lanes.queued) == (3, 6)


def test_what_waits_too_long_is_deferred():
    road = Road(cap=1)
    road.admit("a", 5)
    road.wait(rules.MAX_WAIT_S - 0.1)
    assert road.deferred == []
    road.wait(0.2)
    assert (len(road.deferred), road.lanes.queued) == (4, 0)


def test_hanging_endpoints_leave_room_and_never_pause_reading():
    road = Road()
    for number in range(1000):
        road.admit(f"hanging-{number}", 64)
        road.wait(0.005)
        assert not road.lanes.full
    road.admit("healthy", 10)
    assert road.running_at("healthy") == 1
    road.end(-1)
    assert road.running_at("healthy") == 9


def test_repeated_struggles_narrow_a_lane_and_answers_widen_it():
    road = Road(cap=16)
    road.admit("a", 500)
    road.end(struggling=True)
    assert len(road.running) == 16
    for _ in range(30):
        road.end(struggling=True)
    assert len(road.running) == 1
    for _ in range(15):
        road.end()
    assert len(road.running) == 16


def test_retries_neither_crowd_out_first_attempts_nor_starve():
    road = Road(cap=1)
    road.admit("a", 100, ticket=7)
    road.admit("a", 100)
    for _ in range(41):
        road.end()
    assert sum(bool(job.ticket) for job in road.ended[1:]) == 10


def test_queued_jobs_of_a_lost_partition_never_start():
    road = Road(cap=1)
    road.admit("a", 5)
    road.window.owned = False
    road.lanes.drop_disowned()
    road.end()
    road.wait(10)
    assert (road.running, road.deferred, road.lanes.queued) == ([], [], 0)


STEPS = st.one_of(
    st.tuples(st.just("admit"), st.integers(0, 3), st.integers(1, 90), st.sampled_from([1, 65])),
    st.tuples(st.just("end"), st.booleans()),
    st.tuples(st.just("wait"), st.floats(0, 3)),
)


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.lists(STEPS, max_size=30))
def test_every_job_is_sent_or_deferred_once_within_the_bounds(steps):
    road, admitted = Road(cap=20), 0
    for kind, *values in steps:
        if kind == "admit":
            road.admit(values[0], values[1], weight=values[2])
            admitted += values[1]
        elif kind == "wait":
            road.wait(values[0])
        elif road.running:
            road.end(struggling=values[0])
        assert road.lanes.running < CAPACITY + 65
        assert all(road.running_at(endpoint) <= 20 for endpoint in range(4))
    road.wait(rules.MAX_WAIT_S + 1)
    while road.running:
        road.end()
    settled = road.ended + road.deferred
    assert len({id(job) for job in settled}) == len(settled) == admitted
    assert road.lanes.running == road.lanes.queued == 0
