"""What the service does for as long as it runs."""

import asyncio

from aiokafka import AIOKafkaConsumer

from examples.feeds.channels import read_channels
from examples.feeds.service import Feeds
from hookledger import JobRetry


async def keep_polling(feeds: Feeds, every_s: float) -> None:
    while True:
        for name in read_channels(feeds.channels_file):
            await feeds.poll(name)
        await asyncio.sleep(every_s)


async def obey_retries(feeds: Feeds, bootstrap: str, topic: str) -> None:
    """The topic holds every app's retries, so each app's service has a group of its own."""
    async with AIOKafkaConsumer(
        topic,
        bootstrap_servers=bootstrap,
        group_id=f"feeds.{feeds.app}",
        auto_offset_reset="earliest",
    ) as consumer:
        async for record in consumer:
            retry = JobRetry.model_validate_json(record.value)
            # One that is lost to a crash is announced again, since no report of it comes.
            if feeds.app in (retry.app_id, retry.app_uid):
                await feeds.retry(retry)
