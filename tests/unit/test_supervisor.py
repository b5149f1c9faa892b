"""The supervisor, with shell scripts for children."""

import asyncio
import os
import signal

import pytest

from hookledger_cli.child import MAX_LOG_BYTES, Program
from hookledger_cli.supervisor import Supervisor, restart_delay_seconds
from tests.support.command import Command, eventually, processes

DEAF = "trap 'echo asked' TERM; echo ready; while :; do sleep 0.05; done"
SUPERVISE = """
import asyncio, pathlib, sys
from hookledger_cli.child import Program
from hookledger_cli.supervisor import Supervisor
from hookledger_cli.terminal import run_until_signalled

async def work():
    program = Program("deaf", ["sh", "-c", sys.argv[1]], pathlib.Path(sys.argv[2]))
    async with Supervisor([program], stop_seconds=600, stopping="to think"):
        await asyncio.Event().wait()

run_until_signalled(work())
"""


@pytest.fixture
def log(tmp_path):
    (tmp_path / "log").touch()
    return tmp_path / "log"


def supervise(script, log, stop_seconds=30):
    program = Program("job", ["sh", "-c", script], log)
    return Supervisor([program], stop_seconds=stop_seconds, stopping="to think")


async def until(condition):
    return await asyncio.to_thread(eventually, condition, 20)


def test_restarts_slow_down_to_a_limit():
    delays = [restart_delay_seconds(failures) for failures in (1, 2, 3, 6, 10**6)]
    assert delays == [0.25, 0.5, 1, 5, 5]


async def test_child_that_refuses_to_start_is_quoted_and_not_tried_again(log):
    async with supervise("echo noise; echo Set the key.; exit 78", log) as supervisor:
        assert await until(lambda: supervisor.failure) == "job cannot start: Set the key."
    assert log.read_text().count("noise") == 1


async def test_child_that_refuses_later_is_tried_again(log, capsys):
    async with supervise("echo Set the key.; exit 78", log) as supervisor:
        supervisor.starting = False
        await until(lambda: log.read_text().count("key") > 1)
    assert supervisor.failure is None
    assert "Set the key. Restarting it in 0.25 s" in capsys.readouterr().err


async def test_log_stays_bounded_and_keeps_the_newest_lines(log):
    script = f"head -c {MAX_LOG_BYTES + 1} /dev/zero; while :; do echo later; sleep 0.05; done"
    async with supervise(script, log):
        await until(lambda: log.read_bytes().startswith(b"later"))
    assert log.stat().st_size < MAX_LOG_BYTES < log.with_name("log.1").stat().st_size


async def test_grandchildren_end_too(log):
    async with supervise("sleep 600 & echo $!; wait", log):
        grandchild = int(await until(log.read_text))
    await until(lambda: grandchild not in processes())


async def test_frozen_child_is_woken_to_stop_cleanly(log):
    script = "trap 'echo clean; exit' TERM; echo $$; while :; do sleep 0.05; done"
    async with supervise(script, log, stop_seconds=5):
        os.kill(int(await until(log.read_text)), signal.SIGSTOP)
    assert "clean" in log.read_text()


def test_slow_stop_is_explained_and_only_a_second_ctrl_c_kills(log):
    with Command("-c", SUPERVISE, DEAF, log) as run:
        eventually(log.read_text)
        child = run.child("echo ready")
        run.process.send_signal(signal.SIGHUP)
        eventually(lambda: "asked" in log.read_text())
        run.process.send_signal(signal.SIGTERM)
        run.wait_for("Waiting up to 600 s for deaf to think. Press Ctrl-C to kill.")
        assert child in processes()
        assert run.finish(signal.SIGINT) == 0
        assert len(run.output.splitlines()) == 1
    assert child not in processes()
