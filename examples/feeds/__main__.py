"""`python -m examples.feeds`, with HOOKLEDGER_URL and HOOKLEDGER_TOKEN set."""

import argparse
import asyncio
import os
from contextlib import closing, suppress
from pathlib import Path

import httpx

from examples.feeds.items import Items
from examples.feeds.loops import keep_polling, obey_retries
from examples.feeds.reading import TIMEOUT_S, Unusable
from examples.feeds.service import FAILURES, Feeds
from hookledger import Hookledger


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m examples.feeds")
    parser.add_argument("app", help="the app's id or uid")
    parser.add_argument("directory", type=Path, help="holds channels.toml, and gets public/")
    parser.add_argument("--every", type=float, default=900, help="seconds between polls")
    parser.add_argument("--kafka", default="127.0.0.1:9092")
    parser.add_argument("--topic", default="hookledger.job-retries")
    parser.add_argument("--fetch", metavar="CHANNEL", help="fetch this channel now, and stop")
    parser.add_argument("--extract", metavar="ITEM", help="extract this item again, and stop")
    options = parser.parse_args()
    if not (token := os.environ.get("HOOKLEDGER_TOKEN")):
        parser.error("Set HOOKLEDGER_TOKEN to a key that may publish for the app.")
    if not (options.directory / "channels.toml").is_file():
        parser.error(f"{options.directory} has no channels.toml.")
    (options.directory / "public").mkdir(exist_ok=True)
    try:
        with suppress(KeyboardInterrupt):
            asyncio.run(_run(options, token))
    except FAILURES as error:
        parser.exit(1, f"{type(error).__name__}: {error}\n")


async def _run(options: argparse.Namespace, token: str) -> None:
    url, home = os.environ.get("HOOKLEDGER_URL", "http://127.0.0.1:8071"), options.directory
    async with Hookledger(url, token) as client, httpx.AsyncClient(timeout=TIMEOUT_S) as web:
        with closing(Items(home / "items.db")) as items:
            feeds = Feeds(client, options.app, web, items, home / "channels.toml", home / "public")
            await _serve(feeds, options)


async def _serve(feeds: Feeds, options: argparse.Namespace) -> None:
    if options.fetch:
        await feeds.poll(options.fetch, scheduled=False)
    elif options.extract:
        if not (item := feeds.items.find(options.extract)):
            raise Unusable(f"No item has the id {options.extract!r}.")
        await feeds.extract(item)
        await feeds.upload(item.channel)
    else:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(keep_polling(feeds, options.every))
            tasks.create_task(obey_retries(feeds, options.kafka, options.topic))


if __name__ == "__main__":
    main()
