"""The long run: every kind of fault twice, in an order that the seed picks."""

import asyncio
import random
import shutil
import subprocess

import pytest

from tests.faults.promises import PROMISES
from tests.faults.strikes import FULL_DISK, STRIKES
from tests.faults.trial import figures, seed, trial
from tests.support.cluster import Cluster
from tests.support.servers import Servers


@pytest.fixture(scope="module")
def small_disk(tmp_path_factory):
    """None if this user may not mount one."""
    path = tmp_path_factory.mktemp("disk")
    mount = ["mount", "-t", "tmpfs", "-o", "size=768m", "tmpfs", path]
    if not shutil.which("mount") or subprocess.run(mount, capture_output=True).returncode:
        yield None
        return
    yield path
    subprocess.run(["umount", path], check=True)


@pytest.fixture(scope="module")
def run(small_disk, tmp_path_factory):
    plan = [name for name in STRIKES if small_disk or name != FULL_DISK] * 2
    random.Random(seed()).shuffle(plan)
    logs = tmp_path_factory.mktemp("logs")
    with Servers(small_disk) as servers, Cluster(servers, logs, partitions=3) as cluster:
        evidence = asyncio.run(trial(cluster, plan))
    for name, value in figures(evidence).items():
        print(f"{value:>9,}  {name}")
    return evidence


@pytest.mark.parametrize("checker", PROMISES.values(), ids=lambda checker: checker.__name__)
def test_promise_holds_through_every_fault(run, checker):
    breaches = list(checker(run))
    assert not breaches, "\n".join(breaches[:30])


def test_fifty_faults_struck_with_deliveries_in_flight(run):
    assert sum(strike.in_flight > 0 for strike in run.strikes) >= 50


def test_a_full_disk_was_among_them(run, small_disk):
    if not small_disk:
        pytest.skip("A FULL DISK WAS NOT TESTED: this user cannot mount a tmpfs. Run it as root.")
    assert FULL_DISK in {strike.name for strike in run.strikes}
