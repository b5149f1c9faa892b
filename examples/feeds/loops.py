"""What the service does for as long as it runs. Both loops outlast an outage of Hookledger."""

import asyncio
import logging

import httpx
from aiokafka import AIOKafkaConsumer

from examples.feeds.channels import read_channels
from examples.feeds.service import Feeds
from hookledger import HookledgerError, JobRetry

logger = logging.getLogger(__name__)


async def keep_polling(feeds: Feeds, every_s: float) -> None:
    while True:
        for name in read_channels(feeds.channels_file):
            try:
                await feeds.poll(name)
            except (httpx.HTTPError, HookledgerError) as error:
                logger.warning("A job of %s could not be reported: %r", name, error)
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
            if feeds.app not in (retry.app_id, retry.app_uid):
                continue
            try:
                await feeds.retry(retry)
            except (httpx.HTTPError, HookledgerError) as error:
                # Hookledger announces a retry again if no report comes.
                logger.warning("The retry of %s could not be reported: %r", retry.id, error)
