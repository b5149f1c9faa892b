"""The README's first webhook, and the pages that go on from it, run as they are printed."""

import asyncio
import json
import os
import re
import secrets
import subprocess
from datetime import UTC, datetime
from pathlib import Path

from tests.support.cluster import TOKEN
from tests.support.waiting import collect, eventually, finished

ROOT = Path(__file__).parents[2]


def shell_blocks(page):
    return re.findall(r"```sh\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


async def test_first_webhook_fails_and_is_recovered(cluster, hl, receiver):
    receiver.respond = lambda request: 200 if request.target == b"/fixed" else 500
    uid, first = secrets.token_hex(4), shell_blocks("README.md")[2]
    preamble = first.split("\n\n")[0]

    async def run(script):
        for printed, ours in {
            "acme": uid,
            "the-token": TOKEN,
            "http://127.0.0.1:8071": cluster["ingest"].url,
            "http://127.0.0.1:9000": receiver.url(""),
            "2027-01-01": datetime.now(UTC).replace(day=1).date().isoformat(),
            "curl -sS": "curl -sS --fail -w '\\n'",
        }.items():
            script = script.replace(printed, ours)
        command, env = ["bash", "-ec", script], os.environ | {"no_proxy": "127.0.0.1"}
        output = await asyncio.to_thread(subprocess.check_output, command, env=env, text=True)
        return [json.loads(line) for line in output.splitlines()]

    *_, timeline = await run(first)
    assert timeline["data"][0]["eventType"] == "order.paid"
    assert (await receiver.wait_for(1))[0].body == b'{"order": 42}'
    await eventually(lambda: collect(hl.attempts(uid, timeline["data"][0]["msgId"])))

    answers = await run("\n".join([preamble, *shell_blocks("docs/recovering.md")]))
    assert {"matched": 1} in answers
    assert (await finished(hl, uid))[0].url == receiver.url("/fixed")
    assert all(
        key["token"] for key in await run("\n".join([preamble, *shell_blocks("docs/access.md")]))
    )
