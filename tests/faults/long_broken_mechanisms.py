"""Each checker fails when the mechanism behind its promise is broken in the running service."""

from pathlib import Path

import pytest

from tests.faults.promises import PROMISES
from tests.faults.trial import trial
from tests.support.cluster import Cluster


@pytest.mark.parametrize(
    ("promise", "sabotage", "plan"),
    [
        (1, "ingest:answer_before_appending", ["SIGKILL ingest"]),
        (2, "dispatcher:commit_past_unfinished_work", ["SIGKILL dispatcher"] * 2),
        (3, "dispatcher:send_before_recording", ["SIGTERM dispatcher"]),
        (4, "dispatcher:ignore_the_last_owner", ["SIGTERM dispatcher"]),
        (4, "dispatcher:work_on_after_the_session", ["freeze dispatcher"]),
        (5, "dispatcher:share_one_lane", []),
        (6, "retry-scheduler:parse_payloads_for_a_retry", []),
        (7, "query:save_the_bookmark_first", ["SIGKILL query"]),
    ],
)
async def test_checker_catches(servers, tmp_path, promise, sabotage, plan):
    env = {"PYTHONPATH": str(Path(__file__).with_name("sabotage")), "SABOTAGE": sabotage}
    with Cluster(servers, tmp_path, env=env) as cluster:
        run = await trial(cluster, plan, within_s=12, refill=promise == 7)
    breaches = list(PROMISES[promise](run))
    assert breaches
    print(f"{sabotage}: {len(breaches)} breaches of {promise}, such as: {breaches[-1]:.150}")
