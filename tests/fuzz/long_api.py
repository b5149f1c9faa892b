"""Schemathesis sends every route what its schema allows, and what it does not."""

import os
import subprocess
import sys

import pytest

from tests.support.cluster import TOKEN, Cluster
from tests.support.tenants import make_tenant


@pytest.fixture
def cluster(servers, tmp_path):
    with Cluster(servers, tmp_path) as running:
        yield running


async def test_no_request_gets_a_server_error(cluster, hl, receiver, tmp_path):
    tenant = await make_tenant(hl, receiver.url())
    # Without a dispatcher nothing is sent, whatever URLs it makes up.
    await cluster["dispatcher"].stop()
    parameters = "".join(f'"path.{name}" = "{id_}"\n' for name, id_ in vars(tenant).items())
    (tmp_path / "schemathesis.toml").write_text(f"[parameters]\n{parameters}")
    command = [sys.executable, "-m", "schemathesis.cli", "run", f"{hl.http.base_url}openapi.json"]
    command += ["--checks=not_a_server_error", f"--header=Authorization: Bearer {TOKEN}"]
    command += ["--phases=coverage,fuzzing", "--max-examples=25", "--no-color"]
    command += [f"--seed={os.environ.get('SEED', '1')}", "--exclude-path-regex=/health"]
    # Deleting comes last, since every later request would only meet a 404.
    for methods in ("--exclude-method=DELETE", "--include-method=DELETE"):
        run = subprocess.run([*command, methods], cwd=tmp_path, capture_output=True, text=True)  # noqa: ASYNC221
        print(run.stdout[-1500:])
        assert run.returncode == 0, run.stdout + run.stderr
    assert all("Traceback" not in replica.log for replica in cluster.replicas)
