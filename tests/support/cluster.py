"""Real service processes on the shared servers, under a topic prefix and database of their own."""

import asyncio
import os
import secrets
import signal
import subprocess
import sys
import time

import httpx

from hookledger import Hookledger
from hookledger_cli.ports import free_ports

SERVICES = ("ingest", "dispatcher", "retry-scheduler", "query")
TOKEN = "test-operator-token"


class Replica:
    """One process of a service. It keeps its port and its log file across restarts."""

    def __init__(self, cluster, name, *, with_reads=False, **settings):
        self.name = name
        (self.port,) = free_ports(1)
        self.url = f"http://127.0.0.1:{self.port}"
        self.log_path = cluster.directory / f"{cluster.prefix}-{name}-{self.port}.log"
        self.process = None
        self._flags = ["--with-reads"] if with_reads else []
        self._env = cluster.env | _variables(settings | {"port": self.port})

    @property
    def log(self):
        return self.log_path.read_text()

    @property
    def running(self):
        return self.process is not None and self.process.poll() is None

    def start(self):
        command = [sys.executable, "-m", "hookledger_cli", "serve", self.name, *self._flags]
        with self.log_path.open("a") as log:
            self.process = subprocess.Popen(command, env=self._env, stdout=log, stderr=log)
        return self

    def wait_until_healthy(self, within_s=60):
        deadline, said = time.monotonic() + within_s, "nothing"
        with httpx.Client(trust_env=False, verify=False) as http:
            while self.running and time.monotonic() < deadline:
                try:
                    response = http.get(f"{self.url}/api/v1/health")
                except httpx.TransportError:
                    pass
                else:
                    if response.is_success:
                        return
                    said = response.text
                time.sleep(0.05)
        raise AssertionError(f"{self.name} is not healthy. It said {said}, and logged\n{self.log}")

    async def healthy(self, within_s=60):
        await asyncio.to_thread(self.wait_until_healthy, within_s)

    async def checks(self):
        """For each part, None or what health says is wrong with it. Empty if nothing answers."""
        async with httpx.AsyncClient(trust_env=False, verify=False) as http:
            try:
                checks = (await http.get(f"{self.url}/api/v1/health", timeout=30)).json()["checks"]
            except httpx.TransportError:
                return {}
        return {name.partition(": ")[2]: fault for name, fault in checks.items()}

    async def partitions(self):
        """Those that it has taken over."""
        working = (name.rpartition("-") for name, f in (await self.checks()).items() if not f)
        beside = ("endpoint-alerts", "attempt-alerts", "digest")
        return {int(n) for group, _, n in working if n.isdigit() and group not in beside}

    async def stop(self, number=signal.SIGTERM, within_s=60):
        """Returns the exit status."""
        self.process.send_signal(number)
        return await asyncio.to_thread(self.process.wait, within_s)

    async def restart(self, number=signal.SIGTERM):
        await self.stop(number)
        await self.start().healthy()

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.wait()


class Cluster:
    """`with Cluster(...) as cluster:` runs one replica of each service. Ingest serves reads too.

    `settings` are fields of `Settings`, and `env` holds other variables. Leaving kills every
    replica.
    """

    def __init__(self, servers, directory, *, services=SERVICES, env=(), **settings):
        self.servers = servers
        self.directory = directory
        self.prefix = f"t{secrets.token_hex(4)}"
        self.replicas = []
        self._services = services
        defaults = {
            "admin_token": TOKEN,
            "encryption_key": "a key that is only ever used in tests",
            "kafka_bootstrap": servers.kafka_bootstrap,
            "mongo_url": servers.mongo_url,
            "mongo_database": self.prefix,
            "topic_prefix": self.prefix,
            "partitions": 2,
            "replicas": 1,
            "session_timeout_seconds": 3,
            "allow_network": "127.0.0.0/8",
            # Nothing listens there, so no test can ask a real name server.
            "dns_servers": "127.0.0.1:9",
        }
        inherited = {k: v for k, v in os.environ.items() if not k.startswith("HOOKLEDGER_")}
        self.env = inherited | dict(env) | _variables(defaults | settings)
        self.partitions = int(self.env["HOOKLEDGER_PARTITIONS"])

    def __enter__(self):
        try:
            for name in self._services:
                self.add(name, with_reads=name == "ingest")
            for replica in self.replicas:
                replica.wait_until_healthy()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        for replica in self.replicas:
            replica.kill()

    def __getitem__(self, name):
        """The first replica of that service."""
        return next(replica for replica in self.replicas if replica.name == name)

    def add(self, name, **options):
        """Starts another replica, without waiting for it."""
        self.replicas.append(replica := Replica(self, name, **options))
        return replica.start()

    async def remove(self, replica):
        assert await replica.stop() == 0, replica.log
        self.replicas.remove(replica)

    async def healthy(self):
        for replica in self.replicas:
            await replica.healthy()

    async def command(self, *arguments, within_s=180, **settings):
        """Runs `hookledger ARGUMENTS` on these settings. Returns its exit status and output."""
        ran = await asyncio.to_thread(
            subprocess.run,
            [sys.executable, "-m", "hookledger_cli", *arguments],
            env=self.env | _variables({"port": free_ports(1)[0]} | settings),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=within_s,
        )
        return ran.returncode, ran.stdout

    def client(self, replica=None, token=TOKEN):
        return Hookledger((replica or self["ingest"]).url, token)

    def topic(self, name):
        return f"{self.prefix}.{name}"


def _variables(settings):
    return {f"HOOKLEDGER_{name.upper()}": str(value) for name, value in settings.items()}
