"""The example service, against feeds on loopback."""

import asyncio
import json
import os
import sys
from contextlib import closing, suppress
from pathlib import Path

import feedparser
import httpx
import pytest

from examples.feeds.items import Items
from examples.feeds.loops import obey_retries
from examples.feeds.reading import MAX_BYTES
from examples.feeds.service import Feeds
from tests.integration.test_jobs import shorten
from tests.support.cluster import TOKEN
from tests.support.receiver import Reply
from tests.support.tenants import make_key
from tests.support.waiting import collect, eventually

ARTICLE = b"<nav>Menu</nav><article><h1>Tides</h1><p>High at six</p><script>x</script></article>"
ATOM = b"""<feed xmlns="http://www.w3.org/2005/Atom"><title>Blog</title>
<entry><id>a</id><title>1 &lt; 2</title><link href="/a"/></entry></feed>"""


def rss(*links):
    items = "".join(f"<item><title>News</title><link>{link}</link></item>" for link in links)
    return f'<rss version="2.0"><channel>{items}</channel></rss>'.encode()


@pytest.fixture
def site(receiver):
    pages = {}
    receiver.respond = lambda r: Reply(body=pages[r.target]) if r.target in pages else 404
    return pages


@pytest.fixture
async def feeds(cluster, hl, app, tmp_path):
    token = (await make_key(hl, "publisher", app))["token"]
    (tmp_path / "public").mkdir()
    async with cluster.client(token=token) as client, httpx.AsyncClient(trust_env=False) as web:
        with closing(Items(tmp_path / "items.db")) as items:
            yield Feeds(client, app, web, items, tmp_path / "channels.toml", tmp_path / "public")


def follow(feeds, url, more=""):
    feeds.channels_file.write_text(f'[news]\nurl = "{url}"\n{more}')


async def jobs(hl, app, kind):
    return await collect(hl.deliveries(app=app, kind=kind, order="ascending"))


async def test_items_are_published_once_and_the_work_is_reported(hl, app, receiver, site, feeds):
    follow(feeds, receiver.url("/feed"), "full_text = true")
    site |= {b"/feed": ATOM, b"/a": ARTICLE}
    await feeds.poll("news")
    await feeds.poll("news")
    await feeds.poll("news", scheduled=False)
    await feeds.extract(*feeds.items.newest("news"))

    (message,) = await collect(hl.messages(app))
    assert message.payload == {"title": "1 < 2", "link": receiver.url("/a"), "summary": ""}
    assert [job.result["messagesAdded"] for job in await jobs(hl, app, "fetch")] == [1, 0]
    extractions = [(job.subject, job.msg_id) for job in await jobs(hl, app, "extraction")]
    assert extractions == [(receiver.url("/a"), message.id)] * 2
    files = {form: (feeds.public / f"news.{form}").read_bytes() for form in ("rss", "json")}
    uploads = {job.subject: job.result["bytes"] for job in await jobs(hl, app, "upload")}
    assert uploads == {form: len(content) for form, content in files.items()}
    assert feedparser.parse(files["rss"]).entries[0].summary == "Tides High at six"

    with closing(Items(feeds.public / "forgetful.db")) as feeds.items:
        await feeds.poll("news", scheduled=False)
    assert len(await collect(hl.messages(app))) == 1


async def test_retries_do_the_work_anew(cluster, hl, app, receiver, site, feeds):
    await shorten(hl, app, 0.05, 0.05)
    follow(feeds, receiver.url("/feed"), "full_text = true")
    site[b"/feed"] = rss(receiver.url("/a"))
    feeds.public.rmdir()
    await feeds.poll("news")
    first = await collect(hl.deliveries(app=app, status="pending"))
    assert sorted(job.kind for job in first) == ["extraction", "upload", "upload"]

    follow(feeds, receiver.url("/feed"), "max_characters = 5")
    site[b"/a"] = ARTICLE
    feeds.public.mkdir()

    async def none_waits():
        summary = await hl.summary(app=app)
        return not summary.pending and summary.by_kind["upload"].success == 4

    bootstrap, topic = cluster.servers.kafka_bootstrap, cluster.topic("job-retries")
    obeying = asyncio.create_task(obey_retries(feeds, bootstrap, topic))
    try:
        await eventually(none_waits)
    finally:
        obeying.cancel()
        with suppress(asyncio.CancelledError):
            await obeying
    ended = [await hl.get_job(job.id) for job in first]
    assert {(job.status, job.attempt_count) for job in ended} == {("success", 2)}
    (item,) = json.loads((feeds.public / "news.json").read_bytes())["items"]
    assert item["content_text"] == "Tides"


async def test_what_cannot_be_used_fails_its_job(hl, app, receiver, site, feeds):
    follow(feeds, receiver.url("/feed"), "full_text = true")
    elsewhere = receiver.url("/a", host="localhost")
    site[b"/a"] = ARTICLE
    for body in (b"<html>Hello</html>", rss() + b" " * MAX_BYTES, rss(elsewhere)):
        site[b"/feed"] = body
        await feeds.poll("news")
    assert [job.status for job in await jobs(hl, app, "fetch")] == ["failed", "failed", "success"]
    assert [job.status for job in await jobs(hl, app, "extraction")] == ["pending"]
    assert {request.target for request in receiver.requests} == {b"/feed"}


async def test_command_polls_until_it_is_stopped(cluster, hl, app, receiver, site, feeds):
    follow(feeds, receiver.url("/feed"))
    site[b"/feed"] = ATOM
    env = {"HOOKLEDGER_URL": cluster["ingest"].url, "HOOKLEDGER_TOKEN": TOKEN, "no_proxy": "*"}
    process = await asyncio.create_subprocess_exec(
        *(sys.executable, "-m", "examples.feeds", app, feeds.public.parent, "--every", "0.1"),
        *("--kafka", cluster.servers.kafka_bootstrap, "--topic", cluster.topic("job-retries")),
        cwd=Path(__file__).parents[2],
        env=os.environ | env,
    )

    async def polled_twice():
        return len(fetches := await jobs(hl, app, "fetch")) >= 2 and fetches

    try:
        first, second, *_ = await eventually(polled_twice)
    finally:
        process.terminate()
        await process.wait()
    assert (first.result, second.result) == ({"messagesAdded": 1}, {"messagesAdded": 0})
