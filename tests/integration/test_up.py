"""`hookledger up`, as an operator runs it."""

import asyncio
import os
import re
import shlex
import signal
import socket
import stat
from contextlib import closing, contextmanager

import httpx
import pytest
from pymongo import MongoClient

from hookledger import Hookledger
from hookledger_cli.install import ensure_installed
from hookledger_cli.ports import free_ports
from hookledger_cli.stack import running_servers
from tests.support.command import eventually, hookledger, processes
from tests.support.receiver import Receiver


@pytest.fixture(scope="module", autouse=True)
def _installed():
    """First, so that no test's deadline has to cover a download."""
    asyncio.run(ensure_installed())


def start(data_dir, *flags, **env):
    port, kafka_port = free_ports(2)
    env = {"HOOKLEDGER_PORT": port, "HOOKLEDGER_KAFKA_PORT": kafka_port, **env}
    return hookledger("up", "--data-dir", data_dir, *flags, env=env)


@contextmanager
def ready(data_dir, **env):
    with start(data_dir, "--allow-network", "127.0.0.0/8", **env) as run:
        run.wait_for("Hookledger is ready")
        run.url, run.token = re.search(r"Address +(\S+)\s+Token +(\S+)", run.output).groups()
        yield run


def refusal(data_dir, *flags, **env):
    with start(data_dir, *flags, **env) as run:
        assert run.finish() == 78
        [message] = run.output.splitlines()
    return message


def healthy(run):
    try:
        return httpx.get(f"{run.url}/api/v1/health", trust_env=False).status_code == 200
    except httpx.TransportError:
        return False


@pytest.fixture(scope="module")
def data_dir(tmp_path_factory):
    # Awkward for Kafka's and MongoDB's settings, and too long for a socket's path.
    return tmp_path_factory.mktemp("up") / ("dä ta, " + "x" * 80)


@pytest.fixture(scope="module")
def up(data_dir):
    with ready(data_dir) as run:
        yield run
        run.finish(signal.SIGTERM)


def test_printed_curl_creates_an_app(up):
    command = up.output.partition("curl ")[2].replace("\\\n", "").splitlines()[0]
    url, _, authorization, _, content_type, _, body = shlex.split(command)
    headers = dict(header.split(": ") for header in (authorization, content_type))
    created = httpx.post(url, headers=headers, content=body, trust_env=False)
    assert (created.status_code, created.json()["uid"]) == (201, "acme")


def test_only_the_owner_can_read_the_data_and_secrets(up, data_dir):
    paths = (data_dir, data_dir / "admin-token", data_dir / "encryption-key")
    assert [stat.S_IMODE(path.stat().st_mode) for path in paths] == [0o700, 0o600, 0o600]
    assert (data_dir / "admin-token").read_text().strip() == up.token
    assert up.token not in "".join(up.children().values())


def test_second_user_of_the_data_is_refused(up, data_dir):
    assert refusal(data_dir).startswith(f"Another hookledger is using {data_dir}.")
    assert healthy(up)


@pytest.mark.parametrize("flag", ["--port", "--kafka-port"])
def test_busy_port_names_the_flag_to_change(tmp_path, flag):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
        message = refusal(tmp_path, flag, port)
    assert message == f"Port {port} is in use. Free it, or choose another with {flag}."


async def test_killed_children_come_back_and_deliver(up):
    killed = {word: up.child(word) for word in ("serve dispatcher", "bin/mongod", "kafka.Kafka")}
    for pid in killed.values():
        os.kill(pid, signal.SIGKILL)
    eventually(lambda: all(up.child(word) not in (None, pid) for word, pid in killed.items()))
    for name in ("dispatcher", "mongodb", "kafka"):
        assert f"{name} was ended by signal 9" in up.output
    eventually(lambda: healthy(up))
    async with Receiver() as receiver, Hookledger(up.url, up.token) as client:
        app = await client.create_app("Survivor")
        await client.create_endpoint(app.id, receiver.url())
        await client.publish(app.id, "order.paid", {"id": 1})
        await receiver.wait_for(1, within_s=60)


async def test_data_outlives_a_stop_and_a_kill_and_no_process_does(tmp_path):
    release = asyncio.Event()

    async def answer_when_released(request):
        await release.wait()
        return 200

    async with Receiver(answer_when_released) as receiver:
        with ready(tmp_path) as first:
            async with Hookledger(first.url, first.token) as client:
                app = await client.create_app("Acme")
                await client.create_endpoint(app.id, receiver.url())
                message = await client.publish(app.id, "order.paid", {"id": 1})
            await receiver.wait_for(1)
            children = first.children().keys()
            first.process.send_signal(signal.SIGTERM)
            await asyncio.to_thread(first.wait_for, "to finish the work in flight")
            release.set()
            assert await asyncio.to_thread(first.finish) == 0
        assert not children & processes().keys()

    with ready(tmp_path) as second:
        assert second.token == first.token
        async with Hookledger(second.url, second.token) as client:
            attempts = [attempt async for attempt in client.attempts(app.id, message.id)]
        # Kafka outlasted the dispatcher, or this answer could not have been recorded.
        assert [attempt.response_status_code for attempt in attempts] == [200]
        children = second.children().keys()
        second.finish(signal.SIGKILL)
    assert len(children) >= 6
    eventually(lambda: not children & processes().keys(), within_s=10)

    async with running_servers(tmp_path) as settings:
        assert settings.admin_token.get_secret_value() == first.token
        with closing(MongoClient(settings.mongo_url.get_secret_value())) as mongo:
            assert mongo[settings.mongo_database].list_collection_names()


def test_operators_servers_and_secrets_replace_the_local_ones(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        address = f"127.0.0.1:{silent.getsockname()[1]}"
        env = {
            "HOOKLEDGER_KAFKA_BOOTSTRAP": address,
            "HOOKLEDGER_MONGO_URL": f"mongodb://{address}",
            "HOOKLEDGER_ADMIN_TOKEN": "chosen",
            "HOOKLEDGER_ENCRYPTION_KEY": "k" * 32,
        }
        with start(tmp_path, **env) as run:
            silent.settimeout(60)
            silent.accept()[0].close()
            assert {path.name for path in tmp_path.iterdir()} == {"lock", "logs", "servers.json"}
            assert run.finish(signal.SIGHUP) == 0
        message = refusal(tmp_path, "--allow-network", "10.0.0.1/8", **env)
    assert "HOOKLEDGER_ALLOW_NETWORK" in message
