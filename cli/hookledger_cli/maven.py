"""The Maven run that copies Kafka's jars out of the user's configured repository."""

import ssl
import warnings
from pathlib import Path

import certifi
from cryptography import x509
from cryptography.hazmat.primitives.serialization import BestAvailableEncryption, pkcs12

from hookledger_cli.child import Child, Program

KAFKA_VERSION = "4.1.1"
_COPY_GOAL = "org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies"
_POM = f"""\
<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>hookledger</groupId><artifactId>local-kafka</artifactId><version>1</version>
  <dependencies>
    <dependency>
      <groupId>org.apache.kafka</groupId><artifactId>kafka_2.13</artifactId>
      <version>{KAFKA_VERSION}</version>
    </dependency>
    <dependency>
      <groupId>org.slf4j</groupId><artifactId>slf4j-simple</artifactId><version>1.7.36</version>
    </dependency>
  </dependencies>
</project>
"""
# Java insists on one. The store holds only public certificates.
_TRUST_PASSWORD = "hookledger"


def copy_kafka(maven_prefix: Path, java_home: Path, work: Path, jars: Path, log: Path) -> Program:
    """Prepare the project in `work`. The program fills `jars`, and downloads only into `work`."""
    (work / "pom.xml").write_text(_POM)
    (work / "trust.p12").write_bytes(_trust_store())
    java_options = (
        "-Djavax.net.ssl.trustStore=trust.p12",
        f"-Djavax.net.ssl.trustStorePassword={_TRUST_PASSWORD}",
        "-XX:TieredStopAtLevel=1",
    )
    command: list[str | Path] = [
        maven_prefix / "bin/mvn",
        "--batch-mode",
        "--strict-checksums",
        "--update-snapshots",  # Or Maven remembers a failed download for a day.
        f"-Dmaven.repo.local={work / 'repository'}",
        f"-DoutputDirectory={jars}",
        _COPY_GOAL,
    ]
    env = {"JAVA_HOME": str(java_home), "MAVEN_OPTS": " ".join(java_options), "MAVEN_SKIP_RC": "1"}
    return Program("Maven", command, log, env, cwd=work)


def cause_of_failure(maven: Child) -> str:
    errors = (line for line in maven.output() if line.startswith("[ERROR] "))
    return next(errors, maven.last_line()).removeprefix("[ERROR] ").removesuffix(" -> [Help 1]")


def _trust_store() -> bytes:
    """Python's certificate authorities: this Java ignores the system's, a company's among them."""
    context = ssl.create_default_context()
    context.load_verify_locations(certifi.where())
    with warnings.catch_warnings(action="ignore"):  # Some old roots have a serial number of zero.
        roots = [x509.load_der_x509_certificate(der) for der in context.get_ca_certs(True)]
    return pkcs12.serialize_java_truststore(
        [pkcs12.PKCS12Certificate(root, b"%d" % number) for number, root in enumerate(roots)],
        BestAvailableEncryption(_TRUST_PASSWORD.encode()),
    )
