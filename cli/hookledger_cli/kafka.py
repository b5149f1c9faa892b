"""The local Kafka: one node, both broker and controller, on loopback."""

import asyncio
import base64
import shutil
import socket
import uuid
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from hookledger_cli.child import Child, Program
from hookledger_cli.install import Installation
from hookledger_cli.ports import LOOPBACK
from hookledger_common.settings import StartupError

_FORMAT_SECONDS = 120
_JAVA_OPTIONS = (
    "-Xms64m",
    "-Xmx512m",
    "-Xmn32m",
    # Kafka shares a few cores with the services. At their request rates, collector threads and
    # the optimising compiler cost more CPU than they save.
    "-XX:+UseSerialGC",
    "-XX:TieredStopAtLevel=1",
    "-XX:-UsePerfData",
    "-XX:+ExitOnOutOfMemoryError",
    "-Djava.net.preferIPv4Stack=true",
    "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
    "-Dorg.slf4j.simpleLogger.showDateTime=true",
    "-Dorg.slf4j.simpleLogger.dateTimeFormat=yyyy-MM-dd'T'HH:mm:ss.SSSXXX",
)
_PROPERTIES = """\
# Written at every start. Changes are lost.
process.roles=broker,controller
node.id=1
log.dirs={log_dir}
listeners=PLAINTEXT://{host}:{port},CONTROLLER://{host}:{controller_port}
controller.listener.names=CONTROLLER
# A static quorum keeps its address out of the data, so the ports may change between runs.
controller.quorum.voters=1@{host}:{controller_port}

# With one node, an acknowledgement means durable only if it follows a sync.
log.flush.interval.messages=1
auto.create.topics.enable=false
offsets.topic.num.partitions=1
offsets.topic.replication.factor=1
transaction.state.log.replication.factor=1
transaction.state.log.min.isr=1
# Ten years: a position must outlast any retention.
offsets.retention.minutes=5256000
group.initial.rebalance.delay.ms=0
group.min.session.timeout.ms=2000

# After a kill, the broker cannot register until its old session has run out.
broker.session.timeout.ms=3000
broker.heartbeat.interval.ms=250
# No sync twice a second while idle.
metadata.max.idle.interval.ms=0

num.network.threads=1
num.io.threads=2
background.threads=2
group.coordinator.threads=1
log.cleaner.dedupe.buffer.size=4194304
"""


@dataclass(frozen=True)
class Kafka:
    installation: Installation
    data_dir: Path
    port: int
    controller_port: int

    @property
    def bootstrap(self) -> str:
        return f"{LOOPBACK}:{self.port}"

    async def prepare(self) -> Program:
        """Format the storage if it is new. The program may be started any number of times."""
        self._home.mkdir(parents=True, exist_ok=True)
        if not (self._home / "data").exists():
            await self._format()
        self._configure(log_dir="data")
        return self._java("kafka.Kafka", "server.properties")

    def accepts_connections(self) -> bool:
        """Kafka opens its port only once it has recovered and registered."""
        with socket.socket() as probe:
            probe.settimeout(1)
            return probe.connect_ex((LOOPBACK, self.port)) == 0

    @property
    def _home(self) -> Path:
        return self.data_dir / "kafka"

    async def _format(self) -> None:
        # Formatted aside and then renamed, so that an interruption leaves nothing half made.
        shutil.rmtree(self._home / "new", ignore_errors=True)
        self._configure(log_dir="new")
        cluster_id = base64.urlsafe_b64encode(uuid.uuid4().bytes).decode().rstrip("=")
        arguments = ("format", "--config=server.properties", f"--cluster-id={cluster_id}")
        with closing(Child(self._java("kafka.tools.StorageTool", *arguments))) as child:
            try:
                await asyncio.wait_for(child.wait(), _FORMAT_SECONDS)
            except TimeoutError:
                child.close()
        if child.process.returncode != 0:
            raise StartupError(
                f"Could not format Kafka's storage: {child.ending()}. See {child.program.log}"
            )
        (self._home / "new").rename(self._home / "data")

    def _configure(self, log_dir: str) -> None:
        # `log_dir` is relative, because Kafka would split a path at commas and misread non-ASCII.
        (self._home / "server.properties").write_text(
            _PROPERTIES.format(
                log_dir=log_dir, host=LOOPBACK, port=self.port, controller_port=self.controller_port
            )
        )

    def _java(self, *arguments: str) -> Program:
        java, jars = self.installation.java_home / "bin/java", self.installation.kafka_jars
        return Program(
            "kafka",
            (java, *_JAVA_OPTIONS, "-cp", jars / "*", *arguments),
            self.data_dir / "logs/kafka.log",
            {"MALLOC_ARENA_MAX": "2"},
            cwd=self._home,
        )
