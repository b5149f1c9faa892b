"""The official JavaScript, Go and Java SDKs. These download them, so only `make test-sdks` does.

Each program takes the server's URL, a token and a receiver's URL. It makes an app and an endpoint,
publishes, waits for an attempt, and prints the app, the message and the attempt's status code.
"""

import asyncio
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.support.cluster import TOKEN

BUILD_AND_RUN = {
    "javascript": ("npm install --ignore-scripts --no-audit --no-fund", "node main.mjs"),
    "go": ("go build -o main .", "./main"),
    "java": ("mvn --batch-mode --quiet dependency:copy-dependencies", "java -cp lib/* Main.java"),
}


async def run(command, directory, within_s):
    done = await asyncio.to_thread(
        subprocess.run,
        command,
        cwd=directory,
        env=os.environ | {"no_proxy": "127.0.0.1"},
        capture_output=True,
        text=True,
        timeout=within_s,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.parametrize("language", BUILD_AND_RUN)
async def test_sdk_publishes_and_lists_attempts(language, cluster, hl, receiver, tmp_path):
    build, program = BUILD_AND_RUN[language]
    directory = shutil.copytree(Path(__file__).parent / language, tmp_path / language)
    await run(build.split(), directory, 600)
    arguments = [cluster["ingest"].url, TOKEN, receiver.url()]
    app, message, status = (await run([*program.split(), *arguments], directory, 120)).split()

    (request,) = receiver.requests
    assert (request.headers["svix-id"], request.body) == (message, b'{"order":7}')
    assert ((await hl.get_app(app)).name, status) == (language, "200")
