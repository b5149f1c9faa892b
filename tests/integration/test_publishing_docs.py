"""The examples on the pages about endpoints and publishing, run as they are printed."""

import asyncio
import os
import re
import secrets
import subprocess
import sys
from pathlib import Path

from tests.support.cluster import TOKEN
from tests.support.kafka import produce
from tests.support.waiting import collect, eventually

DOCS = Path(__file__).parents[2] / "docs"


async def test_examples_publish_what_they_say(cluster, hl, receiver, tmp_path):
    uid = secrets.token_hex(4)
    text = (DOCS / "endpoints.md").read_text() + (DOCS / "publishing.md").read_text()
    for printed, ours in {
        "acme": uid,
        "quick": uid,
        "order.paid": f"order.{uid}",
        "http://127.0.0.1:9000/hook": receiver.url(),
        "127.0.0.1:9092": cluster.servers.kafka_bootstrap,
        "hookledger.requests": cluster.topic("requests"),
    }.items():
        text = text.replace(printed, ours)
    env = os.environ | {"HOOKLEDGER_URL": cluster["ingest"].url, "HOOKLEDGER_ADMIN_TOKEN": TOKEN}
    env["no_proxy"] = "127.0.0.1"

    def blocks(language):
        return "\n".join(re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL))

    for command in (["bash", "-ec", blocks("sh")], [sys.executable, "-c", blocks("python")]):
        await asyncio.to_thread(
            subprocess.run, command, env=env, cwd=tmp_path, timeout=60, check=True
        )
    await produce(cluster, [blocks("json").encode()])

    async def all_published():
        orders = {each.payload.get("order") for each in await collect(hl.messages(uid))}
        return orders >= set(range(42, 48))

    await eventually(all_published)
