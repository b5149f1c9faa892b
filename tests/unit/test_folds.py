"""The rules that keep folds the same wherever and however often they run."""

import copy
import json

from hypothesis import given, settings
from hypothesis import strategies as st

from hookledger_common.changes import Change
from hookledger_common.config import Config
from hookledger_common.entities import App
from hookledger_common.events import (
    AttemptAbandoned,
    AttemptFinished,
    AttemptStarted,
    Handover,
    MessageAccepted,
)
from hookledger_common.history import rows
from hookledger_common.history.durations import longest_in, step_of
from hookledger_common.ids import IdSource, delivery_id, message_of, new_id, time_of
from hookledger_common.json_text import nests_deeper
from hookledger_common.reasons import Reason
from hookledger_dispatcher.inheritance import Inheritance
from hookledger_dispatcher.jobs import Window, jobs_of
from hookledger_query.reliability import badge_for

seeded = settings(derandomize=True, max_examples=150, deadline=None)
MESSAGE = MessageAccepted(new_id("msg", 1), "app", "ping", b"{}", (new_id("ep", 1),), 0)
(JOB,) = jobs_of(MESSAGE, 5, Window(None))


def started(id_, deadline_ms=100):
    return AttemptStarted(JOB.delivery, 5, id_, deadline_ms)


def ended(id_, reason=None, retry=False):
    fields = (JOB.delivery, 5, 0, id_, "app", "ep", "ping", 0, 1, 1, "initial", 0, b"")
    return AttemptFinished(
        *fields, reason=reason, handover=Handover(9, JOB.work) if retry else None
    )


IDS = st.sampled_from("abc")
STEPS = st.lists(
    st.builds(started, IDS)
    | st.builds(AttemptAbandoned, st.just(JOB.delivery), st.just(5), IDS)
    | st.builds(ended, IDS, st.sampled_from([None, Reason.TIMED_OUT]), st.booleans()),
    max_size=8,
)


def fold(row, steps, first=0):
    for position, step in list(enumerate(steps, 1))[first:]:
        rows.advance(row, step, position)
    return row


@seeded
@given(STEPS, st.integers(0, 8))
def test_folding_again_from_anywhere_changes_nothing(steps, first):
    row = fold(rows.delivery_rows(MESSAGE)[0], steps)
    assert fold(copy.deepcopy(row), steps, first) == row


@seeded
@given(STEPS)
def test_recorded_success_always_stands(steps):
    row = fold(rows.delivery_rows(MESSAGE)[0], [ended("won"), *steps])
    assert (row["status"], row.get("reason"), row.get("next")) == ("success", None, None)


def inherit(*events):
    inheritance = Inheritance(5)
    for event in events:
        inheritance.fold(event)
    return inheritance


def test_new_owner_skips_what_is_done_and_redoes_what_was_abandoned():
    assert inherit(started("a"), ended("a")).undone(5, [JOB]) == []
    abandoned = inherit(started("a"), AttemptAbandoned(JOB.delivery, 5, "a"))
    assert (abandoned.undone(5, [JOB]), abandoned.park(JOB)) == ([JOB], False)


def test_start_is_interrupted_only_after_its_deadline():
    inheritance = inherit(started("a", 100))
    assert inheritance.park(JOB)
    assert list(inheritance.settle(100)) == []
    assert list(inheritance.settle(101)) == [(JOB, started("a", 100))]
    assert not inheritance.unsettled


def test_attempt_that_ends_in_the_background_is_not_repeated():
    inheritance = inherit(started("a", 100))
    inheritance.park(JOB)
    inheritance.follow(ended("a"))
    assert list(inheritance.settle(101)) == [(JOB, True)]


def test_change_that_lost_a_race_is_skipped():
    def rename(name, basis):
        return Change(
            new_id("chg", 1), "me", basis, ("a",), (App(id="a", name=name, updated_ms=1),)
        )

    config = Config()
    changes = [rename("first", 0), rename("late", 0), rename("second", 1), rename("second", 1)]
    assert [config.fold(c, offset) for offset, c in enumerate(changes)] == [
        True,
        False,
        True,
        False,
    ]
    assert (config.app("a").name, config.offset) == ("second", 4)


@seeded
@given(st.lists(st.integers(0, 2**43), max_size=20))
def test_ids_sort_by_time_and_then_by_order(times):
    source, times = IdSource("msg"), sorted(times * 2)
    ids = [source.next(at_ms) for at_ms in times]
    assert ids == sorted(set(ids))
    assert [time_of(id_) for id_ in ids] == times
    assert all(message_of(delivery_id(id_, new_id("ep", 0))) == id_ for id_ in ids)


def depth(value):
    if isinstance(value, dict | list):
        return 1 + max(map(depth, value.values() if isinstance(value, dict) else value), default=0)
    return 0


TEXT = st.text('[]{}"\\a', max_size=6)


@seeded
@given(
    st.recursive(TEXT, lambda inner: st.lists(inner) | st.dictionaries(TEXT, inner), max_leaves=9)
)
def test_nesting_is_counted_outside_strings_only(value):
    text = json.dumps(value).encode()
    assert not nests_deeper(text, depth(value))
    assert not depth(value) or nests_deeper(text, depth(value) - 1)


@seeded
@given(st.integers(0, 120_000))
def test_duration_is_rounded_up_by_at_most_an_eighth(duration_ms):
    assert duration_ms <= longest_in(step_of(duration_ms)) <= duration_ms * 9 / 8


def test_badge_is_green_from_99_percent_and_amber_from_90():
    badges = [badge_for(success, 1000 - success) for success in (990, 989, 900, 899)]
    assert badges == ["green", "amber", "amber", "red"]
