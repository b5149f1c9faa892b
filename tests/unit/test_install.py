"""The installer, against a tiny conda channel on loopback whose programs are shell scripts."""

import hashlib
import io
import json
import signal
import tarfile
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from hookledger_cli.install import ensure_installed
from hookledger_cli.ports import free_ports
from tests.support.command import Command, eventually, hookledger, processes

# Copies one jar. Fails after that if the file named by MAVEN_FAULT exists.
MVN = """#!/bin/sh
for argument; do case $argument in -DoutputDirectory=*) jars=${argument#*=};; esac; done
mkdir -p "$jars"
if [ -e "$MAVEN_FAULT" ]; then
  touch "$jars/torn.jar"
  printf '[INFO] BUILD FAILURE\\n[ERROR] Connection reset -> [Help 1]\\n[ERROR] Use -X\\n'
  exit 1
fi
touch "$jars/kafka.jar"
"""
PACKAGES = {
    ("mongodb", "8.0.1"): ("bin/mongod", "#!/bin/sh\n# 8.0\n"),
    ("mongodb", "9.0.0"): ("bin/mongod", "#!/bin/sh\n# 9.0\n"),
    ("openjdk", "21.0.1"): ("lib/jvm/bin/java", "#!/bin/sh\n"),
    ("maven", "3.9.1"): ("bin/mvn", MVN),
}
MONGODB = "/noarch/mongodb-8.0.1-0.tar.bz2"


def archive(files):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:bz2") as tar:
        for path, text in files.items():
            entry = tarfile.TarInfo(path)
            entry.size, entry.mode = len(text), 0o755
            tar.addfile(entry, io.BytesIO(text.encode()))
    return packed.getvalue()


def channel_files():
    files, records = {}, {}
    for (name, version), (path, text) in PACKAGES.items():
        index = {"name": name, "version": version, "build": "0", "build_number": 0}
        body = archive({"info/index.json": json.dumps(index), "info/files": path, path: text})
        file_name = f"{name}-{version}-0.tar.bz2"
        files[f"/noarch/{file_name}"] = body
        records[file_name] = index | {"size": len(body), "sha256": hashlib.sha256(body).hexdigest()}
    index = {"info": {"subdir": "noarch"}, "packages": records}
    return files | {"/noarch/repodata.json": json.dumps(index).encode()}


class Handler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        body = self.server.files.get(self.path, b"")
        self.send_response(200 if body else 404)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        return body

    def do_GET(self):
        body = self.do_HEAD()
        with suppress(ConnectionError):
            self.wfile.write(body[:100])
            self.server.requested.append(self.path)
            if self.path == MONGODB:
                self.server.flowing.wait(60)
            self.wfile.write(body[100:])

    def log_message(self, *_):
        pass


@pytest.fixture
def channel(tmp_path, monkeypatch):
    """MongoDB's package stops part way while `flowing` is clear."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.files, server.requested, server.flowing = channel_files(), [], threading.Event()
        server.flowing.set()
        server.env = {
            "HOOKLEDGER_CACHE_DIR": str(tmp_path / "the cache"),
            "HOOKLEDGER_CONDA_CHANNEL": f"http://127.0.0.1:{server.server_port}",
            "MAVEN_FAULT": str(tmp_path / "maven-fault"),
            "NO_PROXY": "127.0.0.1",
        }
        for name, value in server.env.items():
            monkeypatch.setenv(name, value)
        threading.Thread(target=server.serve_forever, args=(0.02,)).start()
        yield server
        server.flowing.set()
        server.shutdown()


@pytest.fixture
def up(channel, tmp_path):
    port, kafka_port = free_ports(2)
    flags = ("--data-dir", tmp_path / "data", "--port", port, "--kafka-port", kafka_port)
    return lambda **env: hookledger("up", *flags, env=channel.env | env)


async def assert_next_run_works():
    installation = await ensure_installed()
    assert installation.mongod.read_text().endswith("# 8.0\n")
    assert (installation.java_home / "bin/java").exists()
    assert [jar.name for jar in installation.kafka_jars.iterdir()] == ["kafka.jar"]
    assert not installation.downloads.exists()


async def test_a_finished_install_needs_no_network(channel):
    await assert_next_run_works()
    channel.requested.clear()
    await assert_next_run_works()
    assert channel.requested == []


async def test_failed_download_gives_one_message_and_the_next_run_works(channel, up):
    package = channel.files.pop(MONGODB)
    with up() as run:
        assert run.finish() == 78
        _installing, _downloading, message = run.output.splitlines()
    assert message.startswith("Could not download MongoDB and Java: ")
    assert "mongodb-8.0.1" in message
    channel.files[MONGODB] = package
    await assert_next_run_works()


async def test_failed_maven_run_names_its_cause_and_repeats_no_other_download(
    channel, up, tmp_path
):
    (tmp_path / "maven-fault").touch()
    with up() as run:
        assert run.finish() == 78
        assert run.output.splitlines()[-1].startswith("Could not download Kafka: Connection reset.")
    (tmp_path / "maven-fault").unlink()
    channel.requested.clear()
    await assert_next_run_works()
    assert channel.requested == []


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
async def test_interrupted_download_leaves_no_process_and_the_next_run_works(channel, up, number):
    channel.flowing.clear()
    with up() as run:
        eventually(lambda: MONGODB in channel.requested)
        children = run.children().keys()
        run.finish(number)
        if number == signal.SIGINT:
            assert run.output.splitlines()[-1].startswith("The installation was interrupted.")
    assert children
    eventually(lambda: not children & processes().keys(), within_s=10)
    channel.flowing.set()
    await assert_next_run_works()


def test_two_installs_at_once_download_once(channel):
    script = "import asyncio, hookledger_cli.install as it; asyncio.run(it.ensure_installed())"
    channel.flowing.clear()
    with Command("-c", script, env=channel.env) as first:
        eventually(lambda: MONGODB in channel.requested)
        with Command("-c", script, env=channel.env) as second:
            second.wait_for("Waiting for another process")
            channel.flowing.set()
            assert (first.finish(), second.finish()) == (0, 0)
            assert "Downloading" not in second.output
    assert channel.requested.count(MONGODB) == 1


def test_unusable_cache_names_the_setting(up, tmp_path):
    (tmp_path / "a file").touch()
    with up(HOOKLEDGER_CACHE_DIR=tmp_path / "a file") as run:
        assert run.finish() == 78
        [message] = run.output.splitlines()
    assert "HOOKLEDGER_CACHE_DIR" in message
